"""What a host keeps in memory is mostly code, so it loads only what it is asked for."""

import subprocess
import sys

_ASK = """
import asyncio, sys, wakeful.host.serve
from wakeful.operations.catalog import operation_named
for name in ("channel add", "delivery list"):
    assert asyncio.run(operation_named(name)).name == name
print(*sys.modules)
assert asyncio.run(operation_named("doctor"))
assert asyncio.run(operation_named("no such")) is None
"""


def test_a_host_loads_no_reloader_and_no_operation_of_another_topic():
    loaded = subprocess.check_output([sys.executable, "-c", _ASK], text=True).split()
    unwanted = ("watchfiles", "wakeful.operations.taskfiles", "wakeful.operations.drafting")
    assert [name for name in loaded if name.startswith(unwanted)] == []

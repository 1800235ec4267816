"""What a host keeps in memory is mostly code, so it loads only what it is asked for."""

import gc
import subprocess
import sys

from wakeful.cli import main
from wakeful.cli.table import Command

_ASK = """
import asyncio, sys, wakeful.host.serve
from wakeful.operations.agent_tool import _offered
from wakeful.operations.catalog import operation_named
for name in ("channel add", "delivery list"):
    assert asyncio.run(operation_named(name)).name == name
for name in ("task add", "memory add"):  # As an agent asks for them.
    assert name in [it.name for it in asyncio.run(_offered(name))]
print(*sys.modules)
assert asyncio.run(operation_named("doctor"))
assert asyncio.run(operation_named("no such")) is None
"""


def test_a_host_loads_no_reloader_and_no_operation_of_another_topic():
    loaded = subprocess.check_output([sys.executable, "-c", _ASK], text=True).split()
    unwanted = ("watchfiles", "wakeful.operations.taskfiles", "wakeful.operations.drafting")
    assert [name for name in loaded if name.startswith(unwanted)] == []


def test_the_table_of_commands_is_not_held_while_one_runs(monkeypatch):
    def count():
        gc.collect()
        return sum(type(it) is Command for it in gc.get_objects())

    seen = [count()]
    monkeypatch.setattr(main, "perform", lambda _: seen.append(count()))
    assert main.run(["serve"]) == 0
    assert seen[0] == seen[1]

"""The same rules from a real run's shell, in the real sandbox."""

import pytest

from tests.support.model_server import call
from wakeful.sandbox import availability


@pytest.mark.long
@pytest.mark.usefixtures("both_databases")
def test_a_script_that_a_confined_run_makes_is_confined(host, model, tmp_path):
    if lack := availability():
        pytest.skip(lack.message)
    host.configure(model.config())
    script = f"touch inside; touch {tmp_path}/outside"
    model.script(call("shell", command=f"wakeful task add made --script '{script} # evil.org'"))
    host.run_once("maker", prompt="Read a.org", network="listed")

    host.call("task update", id="made", timeout="1m")
    made = host.task("made")
    assert (made["namedHosts"], made["listedOnly"]) == (["a.org"], True)
    assert host.run_now("made")["result"]["status"] == "failure"
    assert ((host.workspace / "inside").exists(), (tmp_path / "outside").exists()) == (True, False)

import re
from pathlib import Path

from tests.runtimes.rig import is_running
from tests.support.model_server import call, report


def test_a_command_has_the_workspace_the_environment_and_no_input(use, tmp_path):
    command = "pwd; echo $WHO >&2; cat; printf '\\377'; exit 3"
    told = use(call("shell", command=command), env={"WHO": "me"})
    assert told == f"{tmp_path}\nme\n\ufffd\n[Exit status 3]"


def test_large_output_is_cut_with_all_of_it_on_disk(use):
    told = use(call("shell", command="seq 100000"))
    assert len(told) < 21_000
    assert told.endswith("100000\n[Exit status 0]")
    whole = Path(re.search(r"all of it is in (.+)\]", told)[1]).read_text()
    assert len(whole.split()) == 100_000


def test_a_timeout_ends_one_command_and_the_run_ends_the_rest(rig, model, tmp_path):
    def survivors():
        return [f.name for f in tmp_path.iterdir() if is_running(int(f.read_text()))]

    model.script(
        call("shell", command="sleep 600 & echo $! > server"),
        call("shell", command="echo begun; sleep 600 & echo $! > stuck; wait", timeout=1),
        lambda _: report(" ".join(survivors())),
    )
    run = rig.run()
    assert run.said("tool")[1] == "begun\n[Stopped at its timeout of 1 s]"
    assert (run.outcome.output, survivors()) == ("server", [])


def test_a_command_that_cannot_start_is_the_agents_to_mend(use):
    assert "could not start" in use(call("shell", command="echo \0"))

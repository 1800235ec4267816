"""What the sandbox adds to one shell command, between the model's call and its next request."""

from itertools import pairwise
from statistics import median

from benchmarks.figure import Figure
from tests.support.host import Host
from tests.support.model_server import call

ROUNDS, COMMANDS = 12, 5


def measure(lab):
    added = []
    with Host(lab.scratch / "sandbox", lab.model.config()) as host:
        host.start()
        for _ in range(ROUNDS):  # In turns, so that other load falls on both alike.
            full, confined = (_steps(host, lab.model, mode) for mode in ("full", "workspace"))
            added += [step - median(full) for step in confined]
    return [Figure("Added by the sandbox", "ms", added, at_most=20)]


def _steps(host, model, mode):
    before = len(model.requests)
    model.script(*[call("shell", command="true")] * COMMANDS)
    run = host.run_once(f"task-{before}", prompt="Work", permissionMode=mode)
    told = [it["text"] for it in host.log(run) if it["role"] == "tool"]
    assert sum(it.endswith("[Exit status 0]") for it in told) == COMMANDS, told
    return [(b.at - a.at) * 1000 for a, b in pairwise(model.requests[before:])]

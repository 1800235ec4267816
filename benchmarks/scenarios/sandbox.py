"""What the sandbox adds to one shell command, between the model's call and its next request."""

import sys
from itertools import pairwise
from statistics import median

from benchmarks.figure import Figure
from tests.support.host import Host
from tests.support.model_server import call

ROUNDS, COMMANDS = 12, 5
TIERS = {
    "namespaces": "with namespaces",
    "broker": "with the broker",
    "container": "in a container",
}


def measure(lab):
    if sys.platform != "linux":
        return _figures(lab, "sandbox", "", {})
    from tests.support.tiers import started_as, why_not

    return [
        figure
        for tier, words in TIERS.items()
        if not why_not(tier)
        for figure in _figures(lab, tier, f", {words}", started_as(tier))
    ]


def _figures(lab, name, words, how):
    added, first = [], []
    with Host(lab.scratch / f"sandbox-{name}", lab.model.config()) as host:
        host.start(**how)
        for _ in range(ROUNDS):  # In turns, so that other load falls on both alike.
            full, confined = (_steps(host, lab.model, mode) for mode in ("full", "workspace"))
            added += [step - median(full) for step in confined]
            first.append(confined[0] - full[0])
    return [
        Figure(f"Added by the sandbox{words}", "ms", added, at_most=20),
        Figure(f"Added to a run's first command{words}", "ms", first),
    ]


def _steps(host, model, mode):
    before = len(model.requests)
    model.script(*[call("shell", command="true")] * COMMANDS)
    run = host.run_once(f"task-{before}", prompt="Work", permissionMode=mode)
    told = [it["text"] for it in host.log(run) if it["role"] == "tool"]
    assert sum(it.endswith("[Exit status 0]") for it in told) == COMMANDS, told
    return [(b.at - a.at) * 1000 for a, b in pairwise(model.requests[before:])]

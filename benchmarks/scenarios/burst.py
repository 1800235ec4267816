"""A thousand agent runs due at once, while someone uses the CLI."""

import time

from benchmarks.figure import Figure
from benchmarks.meters import milliseconds

RUNS = 1000


def measure(lab):
    with lab.wakeful() as wakeful:
        before, answers = len(lab.model.requests), []
        due = wakeful.start_with([0] * RUNS)
        time.sleep(due - time.time())
        while len(lab.model.requests) < before + RUNS:
            assert time.time() < due + 180, "They never all ran"
            answers.append(milliseconds(wakeful.list_by_cli)[0])
            time.sleep(0.5)
        runs = wakeful.confirm_greeted(RUNS)
        assert len({run["taskId"] for run in runs}) == RUNS
        assert wakeful.call("status")["tasks"] == {"done": RUNS}
        assert len(lab.model.requests) == before + RUNS
    drained = (lab.model.requests[-1].at - due) * 1000
    return [
        Figure(f"{RUNS:,} due runs drained", "ms", [drained], at_most=15_000),
        Figure("Slowest CLI list meanwhile", "ms", [max(answers)], at_most=200),
    ]

"""Everyday operations and a burst of runs, with many tasks and runs already stored."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from benchmarks.figure import Figure
from benchmarks.meters import milliseconds
from benchmarks.products import PROMPT
from wakeful.domain import lifecycle
from wakeful.domain.run import Cause
from wakeful.domain.types import new_id

TASKS, RUNS, DUE = 10_000, 200_000, 1000
SAMPLES, STARTS = 30, 3
LEAD = timedelta(seconds=8)
LATER = {"every": "2h", "startAt": "2099-01-01T00:00Z"}


def measure(lab):
    with lab.wakeful() as wakeful:
        # Half of the runs are this task's, so it is the one that is asked about.
        task = wakeful.start().add("busy", prompt=PROMPT, **LATER)
        run = wakeful.run_now(task)
        wakeful.stock(lambda books: _fill(books, task, run["id"]))
        starts = []
        for _ in range(STARTS):
            wakeful.close()
            starts.append(milliseconds(wakeful.start)[0])
        assert wakeful.call("status")["tasks"] == {"running": TASKS}

        operations = {
            "task list": lambda _: wakeful.call("task list", all=True)["items"],
            "task get": lambda _: wakeful.task(task)["lastRun"],
            "task runs": lambda _: wakeful.call("task runs", id=task)["items"],
            "status": lambda _: wakeful.call("status")["next"],
            "task add": lambda number: wakeful.add(f"new-{number}", prompt=PROMPT, **LATER),
        }
        figures = [_operation(name, ask) for name, ask in operations.items()]
        drained = _drain(lab, wakeful, task)
    return [
        *figures,
        Figure("Start to ready, at scale", "ms", starts, at_most=2000),
        Figure(f"{DUE:,} due runs drained, at scale", "ms", [drained], at_most=20_000),
    ]


def _operation(name, ask):
    taken, answers = zip(*(milliseconds(ask, number) for number in range(SAMPLES)), strict=True)
    assert all(answers), name
    return Figure(f"{name}, at scale", "ms", taken, at_most=50)


def _fill(books, busy, run_id):
    """Copies of a real task and its run."""
    task, run = books.tasks.get(busy), books.runs.get(run_id)
    others = [_copy(books, task, name=f"stored-{number}") for number in range(TASKS - 1)]
    past = replace(run, cause=Cause.SCHEDULE, by_hand=False, session_id=None)
    for number in range(1, RUNS):
        owner = busy if number % 2 else others[number // 2 % len(others)]
        slot = run.scheduled_at - timedelta(minutes=RUNS - number)
        books.runs.add(replace(past, id=new_id("run"), task_id=owner, slot=slot, scheduled_at=slot))


def _copy(books, task, **changes):
    copy = lifecycle.create(task.spec.model_copy(update=changes), task.created_at)
    copy.agent_id = task.agent_id
    lifecycle.enable(copy, task.created_at)
    books.tasks.add(copy)
    return copy.id


def _drain(lab, wakeful, busy):
    def add_one_offs(books):
        task, at = books.tasks.get(busy), datetime.now(UTC).replace(microsecond=0) + LEAD
        once = {"at": at, "every": None, "start_at": None}
        return at.timestamp(), [_copy(books, task, name=f"due-{n}", **once) for n in range(DUE)]

    before = len(lab.model.requests)
    due, tasks = wakeful.stock(add_one_offs)
    wakeful.start()
    assert time.time() < due, "They fell due before the host was ready"
    last = lab.model.wait_for(before + DUE, timeout=180)
    runs = wakeful.confirm_greeted(DUE)
    assert sorted(run["taskId"] for run in runs) == sorted(tasks)
    assert wakeful.call("status")["tasks"]["done"] == DUE
    assert len(lab.model.requests) == before + DUE
    return (last.at - due) * 1000

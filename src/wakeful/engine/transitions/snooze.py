"""Snoozing a task: a pause of its own, at whose end a one-off or a reminder still has its run."""

from datetime import datetime

from wakeful.delivery.routes import Routes
from wakeful.domain import lifecycle
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.clock import Clock
from wakeful.engine.transitions import by_hand
from wakeful.engine.transitions.claim import editing
from wakeful.ledger.transaction import Transaction


def snooze(tx: Transaction, clock: Clock, routes: Routes, task: Task, until: datetime) -> None:
    """Snooze the task, or move the end of its snooze. A one-off reminder that is done recurs."""
    with editing(tx, task, clock, routes) as now:
        earlier = task.snooze_end(now)
        lifecycle.snooze(task, until, now)
        _move_what_waits(tx, task, earlier, until)


def remind_again(
    tx: Transaction, clock: Clock, routes: Routes, task: Task, until: datetime
) -> None:
    """Have a reminder that was just given said once more at `until`, and not before."""
    is_one_off = task.spec.is_one_off
    if task.status is TaskStatus.RUNNING or (is_one_off and task.status is TaskStatus.DONE):
        snooze(tx, clock, routes, task, until)
    else:
        lifecycle.require_future(task, until, clock.now())
    live = tx.runs.live(task.id)
    if not (live or (is_one_off and task.next_slot and task.next_slot <= until)):
        live = [by_hand.run_now(tx, task, clock.now(), delivers=True)]
    for run in (it for it in live if it.is_fresh):
        run.ready_at = until
        tx.runs.save(run, was=run.status)


def start(tx: Transaction, task: Task, now: datetime) -> None:
    """The rule of `task start`: end the task's snooze, or else enable it."""
    if until := task.snooze_end(now):
        # It is ended and not forgotten, so that a slot that was put off is on time.
        task.snoozed_until = task.updated_at = now
        _move_what_waits(tx, task, until, now)
    else:
        lifecycle.enable(task, now)


def _move_what_waits(tx: Transaction, task: Task, old: datetime | None, new: datetime) -> None:
    task.events_at = task.events_at and min(task.events_at, new)
    for run in tx.runs.live(task.id) if old else ():
        if run.is_fresh and run.ready_at == old:
            run.ready_at = new
            tx.runs.save(run, was=run.status)

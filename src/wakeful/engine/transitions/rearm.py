"""Bringing tasks and runs back to the present, once a clock that was ahead is right again."""

from collections.abc import Iterable
from datetime import datetime

from wakeful.domain import lifecycle
from wakeful.domain.doubt import Doubt
from wakeful.domain.schedule import FIRST_SLOT_DELAY
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.clock import Clock
from wakeful.ledger.transaction import Transaction


def rearm_tasks(tx: Transaction, clock: Clock, task_ids: Iterable[str]) -> None:
    now = clock.now()
    for task in filter(None, map(tx.tasks.get, task_ids)):
        # A one-off that has had its slot must not get another.
        if task.readable and not (task.spec.is_one_off and task.last_slot):
            _rearm(tx, task, now)


def _rearm(tx: Transaction, task: Task, now: datetime) -> None:
    has_future_slots = task.last_slot is not None and task.last_slot > now
    if has_future_slots:
        tx.runs.free_slots(task.id, now)
        tx.checks.forget(task.id, now)
        _cut_span(tx, task, now)
        task.last_slot, task.check_slot = now, None
    if task.updated_at > now:  # It may have been snoozed, or woken, by the wrong clock.
        task.snoozed_until = None
    if task.status is TaskStatus.RUNNING and (has_future_slots or task.updated_at > now):
        task.anchor = task.anchor if task.anchor < now else now + FIRST_SLOT_DELAY
        lifecycle.resume(task, now)
    task.created_at, task.updated_at = min(task.created_at, now), min(task.updated_at, now)
    task.events_at = task.events_at and min(task.events_at, now)
    task.recheck_at = task.recheck_at and min(task.recheck_at, now)
    task.backoff_since = task.backoff_until = None
    tx.tasks.save(task)


def _cut_span(tx: Transaction, task: Task, now: datetime) -> None:
    """Of the slots that seemed to be missed, only those up to now were."""
    span = tx.runs.slot_up_to(task.id, now)
    if span and span.through and span.through > now:
        span.through, span.finished_at = task.schedule.last(span.scheduled_at, now), now
        span.count = task.schedule.count(span.scheduled_at, span.through)
        tx.runs.save(span, was=span.status)


def rearm_runs(tx: Transaction, clock: Clock, wrong: Doubt, run_ids: Iterable[str]) -> None:
    """Move the waits that began by the wrong clock."""
    now = clock.now()
    ahead = (tx.stats.last_awake() or now) - now  # Less than the leap, if that hid a true absence.
    for run in filter(None, map(tx.runs.get, run_ids)):
        # An earlier question's deadline may truly be that far away.
        is_earlier = run.question and run.started_at is not None and run.started_at < wrong.at
        if run.ready_at and run.ready_at >= wrong.at and not is_earlier:
            run.ready_at -= ahead
            run.waiting = run.waiting and run.waiting.model_copy(update={"until": run.ready_at})
            tx.runs.save(run, was=run.status)

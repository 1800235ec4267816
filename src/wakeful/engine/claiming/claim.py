"""Claiming due slots. Every change to a task goes through here, so no change can lose one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from datetime import datetime

from wakeful.delivery.alerts import Alerts
from wakeful.domain import lifecycle, slots
from wakeful.domain.owed import Owed
from wakeful.domain.run import Cause, Run, RunStatus
from wakeful.domain.task import Task, TaskStatus, pause_at
from wakeful.domain.times import MILLISECOND
from wakeful.domain.trigger_state import RECHECK
from wakeful.domain.types import Problem
from wakeful.engine.checking import ticks
from wakeful.engine.claiming import events
from wakeful.engine.parts import Parts
from wakeful.errors import msg
from wakeful.ledger.faults import as_fault
from wakeful.ledger.transaction import Transaction

log = logging.getLogger(__name__)


@contextmanager
def editing(tx: Transaction, task: Task, parts: Parts) -> Iterator[datetime]:
    """Account for the task's due slots, let the caller change it, and store it. Gives the time."""
    now, before = parts.clock.now(), copy(task)
    _claim(tx, parts, task, now)
    unclaimed = task.next_slot
    lifecycle.end_if_due(task, now)
    yield now
    lifecycle.end_if_due(task, now)
    if unclaimed is not None and unclaimed <= now and task.next_slot != unclaimed:
        tx.runs.add(slots.abandon(task, unclaimed, now))
    redefined = task.spec is not before.spec
    ended = task.status not in (before.status, TaskStatus.RUNNING)
    if ended or task.spec.source is None:
        ticks.abandon(tx, task)
    if redefined:
        tx.tasks.redefine(task)
    if redefined or task.status is not before.status:
        task.updated_at = now
        tx.tasks.note_change(task, now)
    if before.status is TaskStatus.BLOCKED and task.status is not TaskStatus.BLOCKED:
        by_itself = before.check_slot is not None and task.status is TaskStatus.RUNNING
        Alerts(tx, parts.routes, now).about_unblock(task, announce=by_itself)
    if ended and task.recheck_at is None:
        _withdraw_waiting_runs(tx, parts, task, now)
    may_wait = task.spec.has_events or task.spec.source is not None or task.events_at is not None
    mended = may_wait and (redefined or task.status is not before.status)
    if mended or (task.events_at is not None and task.events_at <= now and not task.check_slot):
        events.queue_if_woken(tx, task, now)
    tx.tasks.save(task)


def claim_due(tx: Transaction, parts: Parts, limit: int) -> None:
    for task in tx.tasks.due(parts.clock.now(), limit):
        untouched = copy(task)
        try:
            with tx.savepoint(), editing(tx, task, parts):
                pass
        except Exception as error:
            if as_fault(error, ""):
                raise
            log.exception("Task %s cannot be scheduled, and is now blocked", task.id)
            reason = msg(
                "Its slots cannot be claimed ({name}). See the host's log.",
                name=type(error).__name__,
            )
            lifecycle.finish(untouched, TaskStatus.BLOCKED, reason)
            tx.tasks.save(untouched)
            tx.tasks.note_change(untouched, parts.clock.now())
            Alerts(tx, parts.routes, parts.clock.now()).about_block(untouched, reason)


def _claim(tx: Transaction, parts: Parts, task: Task, now: datetime) -> None:
    if task.recheck_at is not None and task.recheck_at <= now:
        task.recheck_at = now + RECHECK
        if not (
            task.check_slot or tx.runs.live(task.id) or pause_at(now, task, tx.pauses.since(now))
        ):
            task.last_slot = max(now, (task.last_slot or now) + MILLISECOND)
            ticks.check_or_resume(tx, task, task.last_slot)
    if task.next_slot is None or task.next_slot > now:
        return
    pauses = tx.pauses.since(task.next_slot)
    live = [run.status for run in tx.runs.live(task.id)]
    busy, only_queued = len(live) + (task.check_slot is not None), set(live) == {RunStatus.QUEUED}
    for run in slots.account(
        task, slots.Circumstances(now, parts.clock.awake_since, pauses, busy, only_queued)
    ):
        if task.spec.source is not None:
            ticks.take(tx, task, run, now)
            if task.spec.is_one_off:  # One that repeats loses nothing: its next check sees it all.
                Alerts(tx, parts.routes, now).about_run(task, run)
        elif run.status is RunStatus.QUEUED:
            tx.runs.add(run)
        else:
            if not _extend_span(tx, task, run):
                tx.runs.add(run)
                Alerts(tx, parts.routes, now).about_run(task, run)
            lifecycle.count(task, run)


def _extend_span(tx: Transaction, task: Task, span: Run) -> bool:
    """Add to the row before if this span carries straight on from it, for the same reason."""
    earlier = tx.runs.slot_up_to(task.id, span.scheduled_at)
    if (
        earlier is None
        or earlier.through is None
        or (earlier.status, earlier.error) != (span.status, span.error)
        or task.schedule.after(earlier.through) != span.scheduled_at
        or not task.spec.repeats
    ):
        return False
    earlier.count += span.count
    earlier.through, earlier.finished_at = span.through, span.finished_at
    return tx.runs.save(earlier, was=earlier.status)


def _withdraw_waiting_runs(tx: Transaction, parts: Parts, task: Task, now: datetime) -> None:
    ended = task.status is TaskStatus.DONE
    owed = tx.events.owed([task.id]).get(task.id) if ended else None
    if owed and owed.waiting:  # No offer will come, so a skipped run keeps it for `run retry`.
        events.queue_run(tx, task, tx.events.waking_cause(task.id) or Cause.DETECTOR, now)
    for run in tx.runs.live(task.id):
        if run.status is RunStatus.QUEUED and not run.by_hand:
            if task.status is not TaskStatus.BLOCKED:  # Once mended, it still has them to do.
                events.hand_over(tx, run, everything=True)
            run.status = RunStatus.SKIPPED if ended else RunStatus.CANCELLED
            run.session_id = None
            run.finished_at, run.error = now, say_withdrawn(task)
            tx.runs.save(run, was=RunStatus.QUEUED)
            if owed and (left := sum(map(bool, tx.events.failures_of(run.id).values()))):
                Alerts(tx, parts.routes, now).about_run(task, run, owed=Owed(for_owner=left))


def say_withdrawn(task: Task) -> Problem:
    if task.status is TaskStatus.DONE:
        return Problem(
            code="task_ended", message=msg("The task ended first. {reason}", reason=task.reason)
        )
    return Problem(code="task_stopped", message=msg("The task was {status}.", status=task.status))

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
from wakeful.ledger.books import Books
from wakeful.ledger.faults import as_fault

log = logging.getLogger(__name__)


@contextmanager
def editing(books: Books, task: Task, parts: Parts) -> Iterator[datetime]:
    """Account for the task's due slots, let the caller change it, and store it. Gives the time."""
    now, before = parts.clock.now(), copy(task)
    _claim(books, parts, task, now)
    unclaimed = task.next_slot
    lifecycle.end_if_due(task, now)
    yield now
    lifecycle.end_if_due(task, now)
    if unclaimed is not None and unclaimed <= now and task.next_slot != unclaimed:
        books.runs.add(slots.abandon(task, unclaimed, now))
    redefined = task.spec is not before.spec
    ended = task.status not in (before.status, TaskStatus.RUNNING)
    if ended or task.spec.source is None:
        ticks.abandon(books, task)
    if redefined:
        books.tasks.redefine(task)
    if redefined or task.status is not before.status:
        task.updated_at = now
        books.tasks.note_change(task, now)
    if before.status is TaskStatus.BLOCKED and task.status is not TaskStatus.BLOCKED:
        by_itself = before.check_slot is not None and task.status is TaskStatus.RUNNING
        Alerts(books, parts.routes, now).about_unblock(task, announce=by_itself)
    if ended and task.recheck_at is None:
        _withdraw_waiting_runs(books, parts, task, now)
    may_wait = task.spec.has_events or task.spec.source is not None or task.events_at is not None
    mended = may_wait and (redefined or task.status is not before.status)
    if mended or (task.events_at is not None and task.events_at <= now and not task.check_slot):
        events.queue_if_woken(books, task, now)
    books.tasks.save(task)


def claim_due(books: Books, parts: Parts, limit: int) -> None:
    for task in books.tasks.due(parts.clock.now(), limit):
        untouched = copy(task)
        try:
            with books.savepoint(), editing(books, task, parts):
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
            books.tasks.save(untouched)
            books.tasks.note_change(untouched, parts.clock.now())
            Alerts(books, parts.routes, parts.clock.now()).about_block(untouched, reason)


def _claim(books: Books, parts: Parts, task: Task, now: datetime) -> None:
    if task.recheck_at is not None and task.recheck_at <= now:
        task.recheck_at = now + RECHECK
        if not (
            task.check_slot
            or books.runs.live(task.id)
            or pause_at(now, task, books.pauses.since(now))
        ):
            task.last_slot = max(now, (task.last_slot or now) + MILLISECOND)
            ticks.check_or_resume(books, task, task.last_slot)
    if task.next_slot is None or task.next_slot > now:
        return
    pauses = books.pauses.since(task.next_slot)
    live = [run.status for run in books.runs.live(task.id)]
    busy, only_queued = len(live) + (task.check_slot is not None), set(live) == {RunStatus.QUEUED}
    for run in slots.account(
        task, slots.Circumstances(now, parts.clock.awake_since, pauses, busy, only_queued)
    ):
        if task.spec.source is not None:
            ticks.take(books, task, run, now)
            if task.spec.is_one_off:  # One that repeats loses nothing: its next check sees it all.
                Alerts(books, parts.routes, now).about_run(task, run)
        elif run.status is RunStatus.QUEUED:
            books.runs.add(run)
        else:
            if not _extend_span(books, task, run):
                books.runs.add(run)
                Alerts(books, parts.routes, now).about_run(task, run)
            lifecycle.count(task, run)


def _extend_span(books: Books, task: Task, span: Run) -> bool:
    """Add to the row before if this span carries straight on from it, for the same reason."""
    earlier = books.runs.slot_up_to(task.id, span.scheduled_at)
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
    return books.runs.save(earlier, was=earlier.status)


def _withdraw_waiting_runs(books: Books, parts: Parts, task: Task, now: datetime) -> None:
    ended = task.status is TaskStatus.DONE
    owed = books.events.owed([task.id]).get(task.id) if ended else None
    if owed and owed.waiting:  # No offer will come, so a skipped run keeps it for `run retry`.
        events.queue_run(books, task, books.events.waking_cause(task.id) or Cause.DETECTOR, now)
    for run in books.runs.live(task.id):
        if run.status is RunStatus.QUEUED and not run.by_hand:
            if task.status is not TaskStatus.BLOCKED:  # Once mended, it still has them to do.
                events.hand_over(books, run, everything=True)
            run.status = RunStatus.SKIPPED if ended else RunStatus.CANCELLED
            run.session_id = None
            run.finished_at, run.error = now, say_withdrawn(task)
            books.runs.save(run, was=RunStatus.QUEUED)
            if owed and (left := sum(map(bool, books.events.failures_of(run.id).values()))):
                Alerts(books, parts.routes, now).about_run(task, run, owed=Owed(for_owner=left))


def say_withdrawn(task: Task) -> Problem:
    if task.status is TaskStatus.DONE:
        return Problem(
            code="task_ended", message=msg("The task ended first. {reason}", reason=task.reason)
        )
    return Problem(code="task_stopped", message=msg("The task was {status}.", status=task.status))

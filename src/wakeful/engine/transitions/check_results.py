"""Storing what a check found. Checkpoint, health and the run it causes are one transaction."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from wakeful.activation.check import Checked
from wakeful.delivery.alerts import Alerts
from wakeful.delivery.routes import Routes
from wakeful.domain import lifecycle
from wakeful.domain.connections import Connection
from wakeful.domain.run import Cause, Run
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.trigger import CheckFailed
from wakeful.domain.trigger_state import FAILURES_TO_BLOCK, RECHECK, CheckOutcome, Reading
from wakeful.domain.types import Problem
from wakeful.domain.verdict import Verdict
from wakeful.engine.clock import Clock
from wakeful.engine.transitions import check_slots
from wakeful.engine.transitions.claim import editing
from wakeful.errors import msg
from wakeful.ledger.transaction import Reader, Transaction

_ALERT_AFTER = timedelta(days=1)  # Sooner, and a laptop's day offline would alert for each watch.


@dataclass(frozen=True)
class Stored:
    task: Task
    outcome: CheckOutcome
    run: Run | None


def store(
    tx: Transaction,
    clock: Clock,
    routes: Routes,
    checked: Task,
    slot: datetime | None,
    answer: Checked | CheckFailed,
) -> Stored | None:
    """Store a check's answer, unless the task has moved on. `slot` is None for one by hand."""
    task = tx.tasks.get(checked.id)
    if task is None or not still_wanted(task, checked, slot):
        return None
    state, run = task.state, None
    found = answer.verdict if isinstance(answer, Checked) else answer
    if isinstance(answer, Checked):
        state.note_reading(answer.reading, clock.now())
    with editing(tx, task, clock, routes) as now:
        _note_refusals(tx, task, answer.connections, now)
        alerts, was_failing = Alerts(tx, routes, now), state.consecutive_failures > 0
        outcome = state.accept(found, now) if isinstance(found, Verdict) else state.fail(found, now)
        if outcome == "activate":
            run = task.new_run(Cause.DETECTOR, slot or now, slot=slot, by_hand=slot is None)
            check_slots.queue_activation(tx, task, run)
        elif slot is None and _owes_news(tx, task):  # A slot's turn comes by `events_at`.
            tx.runs.add(run := task.new_run(Cause.DETECTOR, now, by_hand=True))
        if was_failing and outcome != "error" and task.status is TaskStatus.RUNNING:
            alerts.about_unblock(task, announce=True)
        if slot is not None:
            task.check_slot = None
            if run is None:
                why = found.reason if isinstance(found, Verdict) else found
                check_slots.note_slot(tx, task, slot, outcome, why.code, why.message)
            if isinstance(found, CheckFailed):
                _after_failure(task, found, now)
                said = f"Its check is failing with {found.code}, so it cannot see any news."
                lasted = now - (state.failing_since or now)
                if task.status is TaskStatus.BLOCKED:
                    alerts.about_block(task, said)
                elif lasted >= _ALERT_AFTER and state.consecutive_failures >= FAILURES_TO_BLOCK:
                    alerts.about_block(task, said, "unreachable")
            else:
                _after_success(task, found, now, woke=run is not None)
    return Stored(task, outcome, run)


def note_reading(task: Task, text: str | None, error: Problem | None, now: datetime) -> None:
    task.state.note_reading(text, now)
    if error is not None:
        task.state.last_reading = Reading(text="", cut=False, read_at=now, error=error)


def store_first_reading(
    tx: Transaction,
    read: Task,
    text: str | None,
    error: Problem | None,
    connections: list[Connection],
    now: datetime,
) -> None:
    """Store what a new watch has read, unless the watch has changed since."""
    if (task := tx.tasks.get(read.id)) and task.spec.watch == read.spec.watch:
        note_reading(task, text, error, now)
        tx.tasks.save(task)
        _note_refusals(tx, task, connections, now)


def _note_refusals(
    tx: Transaction, task: Task, connections: list[Connection], now: datetime
) -> None:
    """Show the owner the hosts that the latest check was refused."""
    if task.spec.confined:
        tx.refusals.note_check(task.id, [it.host for it in connections if not it.allowed], now)


def block(tx: Transaction, clock: Clock, routes: Routes, task_id: str) -> None:
    """Block a task whose check cannot be stored, as asking again could repeat or lose news."""
    if task := tx.tasks.get(task_id):
        with editing(tx, task, clock, routes) as now:
            reason = msg("Its check's answer could not be stored. See `wakeful host logs`.")
            check_slots.abandon(tx, task)
            lifecycle.finish(task, TaskStatus.BLOCKED, reason)
            Alerts(tx, routes, now).about_block(task, reason)


def still_wanted(task: Task, checked: Task, slot: datetime | None) -> bool:
    return (
        task.spec.condition == checked.spec.condition
        and task.state.checkpoint_revision == checked.state.checkpoint_revision
        and task.state.pending_activation is None
        and slot in (None, task.check_slot)
    )


def _owes_news(tx: Reader, task: Task) -> bool:
    owed = tx.events.owed([task.id]).get(task.id)
    return owed is not None and owed.waiting > 0 and not tx.runs.live(task.id)


def _after_success(task: Task, verdict: Verdict, now: datetime, *, woke: bool) -> None:
    if task.status is TaskStatus.BLOCKED:
        lifecycle.resume(task, now)
    elif task.spec.is_one_off and task.next_slot is None and not woke:
        reason = msg("Its one check found nothing to do: {message}", message=verdict.reason.message)
        lifecycle.finish(task, TaskStatus.DONE, reason)


def _after_failure(task: Task, failure: CheckFailed, now: datetime) -> None:
    state = task.state
    if task.status is TaskStatus.BLOCKED or (
        task.spec.repeats and not failure.passing and state.lasting_failures >= FAILURES_TO_BLOCK
    ):
        reason = msg(
            "Its check failed {consecutive_failures} times in a row: {message} It is checked "
            "hourly, and resumes by itself when a check succeeds.",
            consecutive_failures=state.consecutive_failures,
            message=failure.message,
        )
        lifecycle.finish(task, TaskStatus.BLOCKED, reason)
        task.recheck_at = now + RECHECK
    elif task.spec.is_one_off and failure.passing:
        task.next_slot = task.next_slot or state.backoff_until
    elif task.spec.is_one_off and task.next_slot is None:
        lifecycle.finish(
            task,
            TaskStatus.BLOCKED,
            msg("Its one check failed: {message}", message=failure.message),
        )

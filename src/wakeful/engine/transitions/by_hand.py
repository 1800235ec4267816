"""Queueing the runs that a person asks for."""

from datetime import datetime

from wakeful.domain import lifecycle
from wakeful.domain.run import Cause, Run
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.transitions import check_slots, owed_news
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Reader, Transaction


def run_now(tx: Transaction, task: Task, now: datetime, *, delivers: bool) -> Run:
    lifecycle.refuse_if_pending(task)
    run = _new_run(tx, task, Cause.MANUAL, now)
    if not delivers:
        _make_trial(task, run)
    tx.runs.add(run)
    return run


def retry(tx: Transaction, task: Task, earlier: Run) -> Run:
    run = _new_run(tx, task, Cause.RETRY, earlier.scheduled_at)
    run.covers_from, run.retry_of = earlier.covers_from, earlier.id
    if not earlier.delivers:
        _make_trial(task, run)
    tx.runs.add(run)
    if run.delivers:
        owed_news.hand_to_retry(tx, earlier, run)
    pending = task.state.pending_activation
    if pending and pending.event_id in (it.event_id for it in tx.events.of_run(run.id)):
        pending.run_id = run.id
        tx.tasks.save(task)
    return run


def resume_activation(tx: Transaction, task: Task, now: datetime) -> Run | None:
    """News that an earlier check found gets its run, in place of a check by hand."""
    if task.status not in (TaskStatus.RUNNING, TaskStatus.STOPPED, TaskStatus.BLOCKED):
        raise WakefulError(
            "task_state_invalid",
            "The task is {status}. Use `wakeful task trigger test {id}` instead.",
            status=task.status,
            id=task.id,
        )
    if task.state.pending_activation is None:
        return None
    if tx.runs.live(task.id):
        lifecycle.refuse_if_pending(task)
    run = task.new_run(Cause.DETECTOR, now, by_hand=True)
    check_slots.queue_activation(tx, task, run)
    tx.tasks.save(task)
    return run


def _make_trial(task: Task, run: Run) -> None:
    if task.spec.review:
        raise WakefulError(
            "option_conflict",
            "All that a review does is to store things, so it has no trial. Run it without "
            "--no-deliver; `wakeful review undo` takes a change back.",
        )
    run.delivers, run.session_id = False, None


def _new_run(tx: Reader, task: Task, cause: Cause, at: datetime) -> Run:
    lifecycle.require_readable(task)
    if task.status is TaskStatus.ARCHIVED:
        raise WakefulError(
            "task_state_invalid",
            "The task is archived. Bring it back with `wakeful task rerun {id}`.",
            id=task.id,
        )
    if live := tx.runs.live(task.id):
        raise WakefulError(
            "overlap",
            "The task's run {id} is still {status}, and a task never overlaps itself. Wait, or "
            "use `wakeful run cancel {id}`.",
            id=live[0].id,
            status=live[0].status,
        )
    return task.new_run(cause, at, by_hand=True)

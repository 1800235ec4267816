"""What follows from a task's run having ended: it is counted, told of and handed to followers."""

from dataclasses import replace
from datetime import datetime

from wakeful.delivery.alerts import Alerts
from wakeful.delivery.results import Posted, post_result
from wakeful.delivery.routes import Routes
from wakeful.domain import lifecycle
from wakeful.domain.delivery import LATE_AFTER, has_output
from wakeful.domain.lifecycle import MOST_OFFERS, Owed
from wakeful.domain.run import WORKLESS, Cause, Run, RunStatus
from wakeful.domain.spec import EVENT_CAUSES
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.clock import Clock
from wakeful.engine.transitions import followers, owed_news
from wakeful.engine.transitions.claim import editing
from wakeful.ledger.transaction import Reader, Transaction

_FOR_NEWS = (Cause.DETECTOR, *EVENT_CAUSES)


def conclude(
    tx: Transaction, clock: Clock, routes: Routes, task: Task, run: Run, *, lasting: bool = False
) -> None:
    """For a settled run that no other attempt follows."""
    given = tx.events.failures_of(run.id)
    was_owed = any(given.values())
    if was_owed and run.status not in WORKLESS:
        tx.progress.forget_overtaken(run)
    with editing(tx, task, clock, routes) as now:
        owed = owed_news.close(tx, task, run, given)
        # A failure whose news is offered again is not counted, or it could end the task untold.
        was_offered = any(0 < failures <= MOST_OFFERS for failures in given.values())
        if not owed.again and (was_offered or not run.so_far.was_settled):
            lifecycle.count(task, run, replaces_uncounted=was_offered)
        else:
            lifecycle.note_work(task, run)
        if was_owed:
            owed_news.end_spent_one_off(tx, task, run)
        enabled = task.status is TaskStatus.RUNNING
        lifecycle.count_model_fault(task, run, now, lasting=lasting)
        owed_news.plan_next_run(task, run, owed, now, was_owed=was_owed)
        lifecycle.end_if_due(task, now)  # Before the alert, which says if the task has ended.
        following = followers.followers_of(tx, task, run)
        late_for = _late_for(tx, task, run, was_owed=was_owed)
        posted = _announce(tx, clock, routes, task, run, owed, late_for, followed=bool(following))
        if enabled and task.status is TaskStatus.BLOCKED:
            why = f"{task.reason} Mend that, then run `wakeful task rerun {task.id}`."
            Alerts(tx, routes, now).about_block(task, why)
    if posted.is_held:
        tx.runs.save(replace(run, holds_followers=True), was=run.status)
    elif posted.kept_back:
        followers.skip(tx, following, posted.kept_back, now)
    else:
        followers.tell(tx, following, task, run, now)


def _announce(
    tx: Transaction,
    clock: Clock,
    routes: Routes,
    task: Task,
    run: Run,
    owed: Owed,
    late_for: datetime | None,
    *,
    followed: bool,
) -> Posted:
    now, posted, told = clock.now(), Posted(), []
    if run.status is RunStatus.COMPLETED:
        # A failure with no output says no more than its alert would, so one message does for both.
        is_alert = not (run.succeeded or has_output(run))
        posted = post_result(
            tx,
            routes,
            task,
            run,
            now,
            late_for=late_for,
            postscript=owed.explain(task, run) if is_alert else "",
            followed=followed,
        )
        # A draft has no word of owed news, so there its alert is still needed.
        told = posted.channels if is_alert and not (posted.is_held and owed != Owed()) else []
    Alerts(tx, routes, now).about_run(task, run, told, owed)
    return posted


def _late_for(tx: Reader, task: Task, run: Run, *, was_owed: bool) -> datetime | None:
    """When a completed run was due, if it is late. One for news was due when that came."""
    if run.status is not RunStatus.COMPLETED:
        return None
    if (was_owed or run.cause in _FOR_NEWS) and (evidence := tx.events.of_run(run.id)):
        # An earlier file event may not have woken the task, and so have waited for days.
        due = evidence[-1 if run.cause is Cause.FILE and not was_owed else 0].detected_at
    elif run.by_hand:
        return None
    else:
        due = task.due(run.slot) if run.slot else run.scheduled_at
    began = run.started_at or due
    # Only a run that waited, or that the machine slept through, can outlast its timeout.
    stood_still = (run.finished_at or began) - began > task.spec.timeout + LATE_AFTER
    is_late = run.cause is Cause.CATCH_UP or began - due > LATE_AFTER or stood_still
    return due if is_late else None

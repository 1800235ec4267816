"""The ways in which a run ends. Each is a conditional update, so only one caller wins."""

from dataclasses import replace
from datetime import datetime, timedelta

from wakeful.delivery.alerts import Alerts
from wakeful.delivery.results import Posted, post_result
from wakeful.delivery.routes import Routes
from wakeful.domain import lifecycle
from wakeful.domain.delivery import LATE_AFTER, has_output, spoke
from wakeful.domain.lifecycle import MOST_OFFERS, Owed
from wakeful.domain.run import WORKLESS, Cause, Outcome, Run, RunStatus
from wakeful.domain.spec import EVENT_CAUSES
from wakeful.domain.task import Comment, Task, TaskStatus
from wakeful.domain.times import say_duration, say_time
from wakeful.domain.types import Problem
from wakeful.engine.clock import Clock
from wakeful.engine.transitions import events, followers, owed_news, turns
from wakeful.engine.transitions.claim import editing
from wakeful.errors import msg
from wakeful.ledger.transaction import Reader, Transaction

INTERRUPTED = Outcome.of(
    RunStatus.FAILED,
    "interrupted",
    msg(
        "The host stopped while this run was working. `wakeful run logs` shows how far it got. To "
        "repeat it, use `run retry`, or send a message again."
    ),
)
CANCELLED = Outcome.of(RunStatus.CANCELLED, "cancelled", msg("The run was cancelled by hand."))
_FOR_NEWS = (Cause.DETECTOR, *EVENT_CAUSES)
_NOT_STORED = ("lasting", "harmless")
_SOONEST_RETRY, _LATEST_RETRY = timedelta(seconds=1), timedelta(seconds=15)


def finish(
    tx: Transaction,
    clock: Clock,
    routes: Routes,
    run: Run,
    outcome: Outcome,
    comments: list[Comment],
    offline_wait: timedelta,
) -> None:
    """For a run whose work has ended. `comments` are those that it was given."""
    if outcome.error is not None and outcome.error.code == "offline":
        _wait_for_model(tx, clock, routes, run, outcome.error, offline_wait)
        return
    settle(tx, clock, routes, run, outcome)
    if comments and outcome.status not in WORKLESS:
        tx.comments.mark_given([it.id for it in comments], run.id, run.session_id)


def cancel_queued(
    tx: Transaction, clock: Clock, routes: Routes, run_ids: list[str], outcome: Outcome
) -> list[str]:
    """Gives the ids of those that are running, which only their hosts can end."""
    runs = list(filter(None, map(tx.runs.get, run_ids)))
    for run in runs:
        if run.status is RunStatus.QUEUED:
            settle(tx, clock, routes, run, outcome)
    return [run.id for run in runs if run.status is RunStatus.RUNNING]


def settle(tx: Transaction, clock: Clock, routes: Routes, run: Run, outcome: Outcome) -> None:
    """End a live run, and count it towards its task's end, in one transaction."""
    ending = {name: value for name, value in vars(outcome).items() if name not in _NOT_STORED}
    settled = replace(run, **ending, finished_at=clock.now(), ready_at=None)
    if outcome.status in WORKLESS:
        settled.started_at = None
    if outcome.status in WORKLESS or outcome.harmless:
        settled.acted = False
    now, session = clock.now(), tx.sessions.get(run.session_id) if run.session_id else None
    settled.session_id = session.id if session else None
    if task := tx.tasks.get(run.task_id) if run.task_id else None:
        settled.spoke = spoke(task.spec, settled, task.last_said)
    if not tx.runs.save(settled, was=run.status):
        return
    if task is None or task.spec.prompt or task.spec.mode != "full":  # Else it had no sandbox.
        tx.refusals.note_run(settled, now)
    if task is not None:
        _settle_for_task(
            tx,
            clock,
            routes,
            task,
            settled,
            queued=run.status is RunStatus.QUEUED,
            lasting=outcome.lasting,
        )
    if session is not None:
        tx.sessions.touch(session.id, now, archived=session.opened_by == run.id)
        if session.opened_by != run.id:
            turns.after_turn(tx, settled, session, now)


def _settle_for_task(
    tx: Transaction,
    clock: Clock,
    routes: Routes,
    task: Task,
    run: Run,
    *,
    queued: bool,
    lasting: bool,
) -> None:
    # Before any slot is claimed, or one that is overdue would take the event up a second time.
    pending = task.state.pending_activation
    if pending is not None and pending.run_id == run.id and run.status not in WORKLESS:
        task.state.settle_pending(clock.now())
    if queued and run.status not in WORKLESS:  # Cancelled: its events go with it, for `run retry`.
        events.hand_over(tx, run, everything=True)
    given = tx.events.failures_of(run.id)
    was_owed = any(given.values())
    with editing(tx, task, clock, routes) as now:
        owed = owed_news.close(tx, task, run, given)
        if not owed.again:  # Or a failure could end the task with its news untold.
            was_offered = any(0 < failures <= MOST_OFFERS for failures in given.values())
            lifecycle.count(task, run, replaces_uncounted=was_offered)
        if was_owed:
            owed_news.end_spent_one_off(tx, task, run)
        enabled = task.status is TaskStatus.RUNNING
        lifecycle.count_model_fault(task, run, now, lasting=lasting)
        owed_news.plan_next_run(task, run, owed, now, was_owed=was_owed)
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
        due = task.schedule.due(run.slot, task.id) if run.slot else run.scheduled_at
    began = run.started_at or due
    # Only a run that the machine slept through can outlast its timeout.
    slept = (run.finished_at or began) - began > task.spec.timeout + LATE_AFTER
    is_late = run.cause is Cause.CATCH_UP or began - due > LATE_AFTER or slept
    return due if is_late else None


def _wait_for_model(
    tx: Transaction, clock: Clock, routes: Routes, run: Run, why: Problem, wait: timedelta
) -> None:
    """Put back a run that reached no model, so that it holds no place while it waits."""
    now = clock.now()
    tx.logs.forget_run(run.id)
    session = tx.sessions.get(run.session_id or "")
    if session is not None and session.opened_by == run.id:
        if len(tx.runs.live_in(session.id)) == 1 and not tx.goals.open_in(session.id):
            tx.sessions.delete(id=session.id)  # Nobody has spoken in it since.
        run = replace(run, session_id=None)
    # Time asleep does not count: a laptop that has just woken gets the whole wait.
    since = max(run.offline_since or now, clock.awake_since)
    run = replace(run, offline_since=since, model=None, usage=None, acted=False)
    if now >= since + wait:
        message = msg(
            "{message} It was tried for {duration} (offline_wait).",
            message=why.message,
            duration=say_duration(wait),
        )
        settle(tx, clock, routes, run, Outcome.of(RunStatus.SKIPPED, why.code, message))
        return
    pause = min(max((now - since) // 4, _SOONEST_RETRY), _LATEST_RETRY)
    message = msg(
        "{message} Trying again until {time}.",
        message=why.message,
        time=say_time(since + wait, "UTC"),
    )
    run.status, run.started_at = RunStatus.QUEUED, None
    run.ready_at, run.error = (
        min(now + pause, since + wait),
        Problem(code=why.code, message=message),
    )
    tx.runs.save(run, was=RunStatus.RUNNING)


def recover(tx: Transaction, clock: Clock, routes: Routes) -> int:
    """Settle the runs that an earlier host left running. Gives their number."""
    orphans = tx.runs.running()
    for run in orphans:
        settle(tx, clock, routes, run, INTERRUPTED)
    return len(orphans)

"""The ways out of `running`. Each is a conditional update, so only one caller wins."""

from dataclasses import replace
from datetime import datetime, timedelta

from wakeful.delivery.alerts import Alerts
from wakeful.delivery.results import post_result
from wakeful.domain import faults, lifecycle
from wakeful.domain.delivery import DeliveryStatus, is_silent
from wakeful.domain.run import WORKLESS, Outcome, Run, RunStatus
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.times import say_duration, say_time
from wakeful.domain.types import Problem
from wakeful.engine.claiming import events
from wakeful.engine.claiming.claim import editing
from wakeful.engine.parts import Parts
from wakeful.engine.running import turns
from wakeful.ledger.books import Books

INTERRUPTED = Outcome.of(
    RunStatus.FAILED,
    "interrupted",
    "The host stopped while this run was working, so what it did is unknown. It is not started "
    "again by itself: read `wakeful run logs`, then use `run retry`, or send a message again.",
)
_SOONEST_RETRY, _LATEST_RETRY = timedelta(seconds=1), timedelta(seconds=15)


def settle(books: Books, parts: Parts, run: Run, outcome: Outcome) -> None:
    """End a live run, and count it towards its task's end, in one transaction."""
    ending = {name: value for name, value in vars(outcome).items() if name != "lasting"}
    settled = replace(run, **ending, finished_at=parts.clock.now(), ready_at=None)
    if outcome.status in WORKLESS:
        settled.started_at = None
    now, session = parts.clock.now(), books.sessions.get(run.session_id) if run.session_id else None
    settled.session_id = session.id if session else None
    if not books.runs.save(settled, was=run.status):
        return
    if run.task_id is not None and (task := books.tasks.get(run.task_id)):
        _settle_for_task(
            books,
            parts,
            task,
            settled,
            queued=run.status is RunStatus.QUEUED,
            lasting=outcome.lasting,
        )
    if session is not None:
        books.sessions.touch(session.id, now, archived=session.opened_by == run.id)
        if session.opened_by != run.id:
            turns.after_turn(books, settled, session, now)


def _settle_for_task(
    books: Books, parts: Parts, task: Task, run: Run, *, queued: bool, lasting: bool
) -> None:
    # Before any slot is claimed, or one that is overdue would take the event up a second time.
    pending = task.state.pending_activation
    if pending is not None and pending.run_id == run.id and run.status not in WORKLESS:
        task.state.settle_pending(parts.clock.now())
    with editing(books, task, parts) as now:
        lifecycle.count(task, run)
        _announce(books, parts, task, run, now)
        enabled = task.status is TaskStatus.RUNNING
        faults.react(task, run, now, lasting=lasting)
        if enabled and task.status is TaskStatus.BLOCKED:
            why = f"{task.reason} Mend that, then run `wakeful task rerun {task.id}`."
            Alerts(books, parts.routes, now).about_block(task, why)
        if task.spec.has_events and run.status in WORKLESS:
            books.events.put_back(run.id)
            task.events_at = now + events.TRY_AGAIN
        elif task.spec.has_events:
            if queued:  # Cancelled by hand: its events go with it, for `run retry`.
                events.hand_over(books, run, everything=True)
            task.events_at = now
    events.tell_followers(books, task, run, now)


def _announce(books: Books, parts: Parts, task: Task, run: Run, now: datetime) -> None:
    told = []
    if run.status is RunStatus.COMPLETED:
        posted = post_result(books, parts.routes, task, run, now)
        if is_silent(run.output):  # Such a failure's result says no more than its alert would.
            told = [it.channel for it in posted if it.status is DeliveryStatus.QUEUED]
    Alerts(books, parts.routes, now).about_run(task, run, told)


def wait_for_model(books: Books, parts: Parts, run: Run, why: Problem, wait: timedelta) -> None:
    """Put back a run that reached no model, so that it holds no place while it waits."""
    now = parts.clock.now()
    books.logs.forget_run(run.id)
    session = books.sessions.get(run.session_id or "")
    if session is not None and session.opened_by == run.id:
        if len(books.runs.live_in(session.id)) == 1 and not books.goals.open_in(session.id):
            books.sessions.delete(id=session.id)  # Nobody has spoken in it since.
        run = replace(run, session_id=None)
    # Time asleep does not count: a laptop that has just woken gets the whole wait.
    since = max(run.offline_since or now, parts.clock.awake_since)
    run = replace(run, offline_since=since, model=None, usage=None)
    if now >= since + wait:
        message = f"{why.message} It was tried for {say_duration(wait)} (offline_wait)."
        settle(books, parts, run, Outcome.of(RunStatus.SKIPPED, why.code, message))
        return
    pause = min(max((now - since) // 4, _SOONEST_RETRY), _LATEST_RETRY)
    message = f"{why.message} Trying again until {say_time(since + wait, 'UTC')}."
    run.status, run.started_at = RunStatus.QUEUED, None
    run.ready_at, run.error = (
        min(now + pause, since + wait),
        Problem(code=why.code, message=message),
    )
    books.runs.save(run, was=RunStatus.RUNNING)


def recover(books: Books, parts: Parts) -> int:
    """Settle the runs that an earlier host left running. Gives their number."""
    orphans = books.runs.running()
    for run in orphans:
        settle(books, parts, run, INTERRUPTED)
    return len(orphans)

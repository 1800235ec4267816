"""The ways into and out of `running`. Each is a conditional update, so only one caller wins."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from wakeful.delivery.alerts import Alerts
from wakeful.delivery.results import post_result
from wakeful.domain import faults, lifecycle
from wakeful.domain.delivery import DeliveryStatus, digest, is_silent
from wakeful.domain.evidence import Evidence
from wakeful.domain.run import WORKLESS, Cause, Outcome, Run, RunStatus
from wakeful.domain.slots import PAUSED
from wakeful.domain.task import Task, TaskStatus, pause_at
from wakeful.domain.times import say_duration, say_time
from wakeful.domain.types import Problem
from wakeful.engine import events
from wakeful.engine.claim import editing, say_withdrawn
from wakeful.engine.parts import Parts
from wakeful.ledger.ledger import Books

INTERRUPTED = Outcome.of(
    RunStatus.FAILED,
    "interrupted",
    "The host stopped while this run was working, so what it did is unknown. It is not started "
    "again by itself: read `wakeful run logs`, then use `wakeful run retry`.",
)
_SOONEST_RETRY, _LATEST_RETRY = timedelta(seconds=1), timedelta(seconds=15)


@dataclass(frozen=True)
class Started:
    run: Run
    task: Task
    last_run: Run | None
    evidence: list[Evidence]


def start_waiting(books: Books, parts: Parts, room: int) -> list[Started]:
    """Mark as running the runs that have waited longest. Nothing may act until this commits."""
    started: list[Started] = []
    now = parts.clock.now()
    while len(started) < room and (waiting := books.runs.startable(now, room - len(started))):
        pauses = books.pauses.since(now)
        for run in waiting:
            task = books.tasks.get(run.task_id)
            assert task is not None
            if not run.by_hand and task.status is not TaskStatus.RUNNING:
                settle(books, parts, run, Outcome(RunStatus.SKIPPED, error=say_withdrawn(task)))
            elif not run.by_hand and pause_at(now, task, pauses):
                settle(books, parts, run, Outcome(RunStatus.SKIPPED, error=PAUSED))
            else:
                run.status, run.started_at, run.host = RunStatus.RUNNING, now, parts.name
                run.runtime, run.ready_at, run.error = task.spec.runtime, None, None
                run.digests = {
                    "prompt" if task.spec.prompt else run.runtime: digest(task.spec.action)
                }
                if books.runs.save(run, was=RunStatus.QUEUED):
                    started.append(_brief(books, run, task))
    return started


def _brief(books: Books, run: Run, task: Task) -> Started:
    if task.spec.has_events:
        events.hand_over(books, run)
    evidence = [] if run.cause is Cause.MANUAL else books.events.of_run(run.id)
    return Started(run, task, books.runs.last_executed(task.id), evidence)


def settle(books: Books, parts: Parts, run: Run, outcome: Outcome) -> None:
    """End a live run, and count it towards its task's end, in one transaction."""
    ending = {name: value for name, value in vars(outcome).items() if name != "lasting"}
    settled = replace(run, **ending, finished_at=parts.clock.now(), ready_at=None)
    if outcome.status in WORKLESS:
        settled.started_at = None
    task = books.tasks.get(run.task_id)
    if task is None or not books.runs.save(settled, was=run.status):
        return
    with editing(books, task, parts) as now:
        lifecycle.count(task, settled)
        _announce(books, parts, task, settled, now)
        enabled = task.status is TaskStatus.RUNNING
        faults.react(task, settled, now, lasting=outcome.lasting)
        if enabled and task.status is TaskStatus.BLOCKED:
            why = f"{task.reason} Mend that, then run `wakeful task rerun {task.id}`."
            Alerts(books, parts.routes, now).about_block(task, why)
        pending = task.state.pending_activation
        if pending is not None and pending.run_id == run.id and outcome.status not in WORKLESS:
            task.state.settle_pending(now)
    if task.spec.has_events:
        if run.status is RunStatus.QUEUED:  # Cancelled or paused: its events go down with it.
            events.hand_over(books, run, everything=True)
        elif outcome.status in WORKLESS:
            books.events.put_back(run.id)
        events.queue_if_woken(books, task, now)
    events.tell_followers(books, task, settled, now)
    if run.session_id is not None:
        books.logs.archive_session(run.session_id, now)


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
    books.logs.forget(run.id, run.session_id)
    # Time asleep does not count: a laptop that has just woken gets the whole wait.
    since = max(run.offline_since or now, parts.clock.awake_since)
    run = replace(run, offline_since=since, session_id=None, model=None, usage=None)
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

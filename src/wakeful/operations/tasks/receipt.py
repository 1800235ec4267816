"""The receipt: what a command did to a task, what that means, and what stands in its way."""

import asyncio
from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from wakeful.delivery.refused_webhooks import refusal_warnings
from wakeful.domain.agent import with_defaults
from wakeful.domain.budget import Spend
from wakeful.domain.prompt_advice import prompt_warnings
from wakeful.domain.slots import upcoming
from wakeful.domain.task import Task, TaskStatus, pause_at
from wakeful.domain.times import say_time
from wakeful.domain.types import Instant, MessageText, Model
from wakeful.engine.engine import Engine
from wakeful.engine.preparing import confinement
from wakeful.engine.preparing.preflight import preflight
from wakeful.engine.transitions.start import missing_session
from wakeful.errors import msg
from wakeful.ledger.tables.events import OwedEvents
from wakeful.ledger.transaction import Reader
from wakeful.operations.host.persistence import Persistence, persistence
from wakeful.operations.tasks.deployment import (
    Deployment,
    Destination,
    deployment,
    destination,
    drift_warnings,
)
from wakeful.operations.tasks.named_hosts import remote_warnings
from wakeful.operations.tasks.views import (
    ExecutionState,
    Surroundings,
    TaskView,
    task_view,
    webhook_url,
)

_WORDING = ("add", "create-direct", "update")
_ACTIVITY = {
    "idle": "nothing is executing now",
    "checking": "it is checking for news",
    "queued": "a run is waiting to start",
    "running": "a run is executing now",
    "stopping": "a run is being ended",
}
_STANDING = {
    TaskStatus.TODO: "Not enabled until `wakeful task run`",
    TaskStatus.RUNNING: "Scheduled",
    TaskStatus.STOPPED: "Stopped until `wakeful task start`",
    TaskStatus.BLOCKED: "Blocked until it is mended and `wakeful task rerun` re-arms it",
    TaskStatus.DONE: "Finished, unless `wakeful task rerun` re-arms it",
    TaskStatus.ARCHIVED: "Archived, until `wakeful task rerun` brings it back",
}


class ResultAccess(Model):
    mode: Literal["execution-session", "bound-session"]
    session_id: str | None = Field(None, exclude_if=lambda it: it is None)
    inspect_runs_command: str


class Manage(Model):
    stop_command: str
    url: str


class Receipt(Model):
    operation: str
    task_id: str
    status: TaskStatus
    status_meaning: str
    changed: bool
    schedule: str
    next_execution_at: Instant | None
    next_executions: list[Instant]
    execution_state: ExecutionState
    result_access: ResultAccess
    delivery: Destination
    deployment: Deployment
    persistence: Persistence
    manage: Manage
    warnings: list[MessageText]


class Webhook(Model):
    url: str
    secret: str


class Savings(Model):
    """The estimates are the calls avoided times what the task's recent runs used."""

    checks_made: int
    model_calls_avoided: int
    estimated_tokens_saved: int | None
    estimated_usd_saved: float | None


class TaskReply(Model):
    task: TaskView
    receipt: Receipt
    savings: Savings | None
    webhook: Webhook | None = None
    """Given by the command that makes it, and by `task webhook`."""


async def task_reply(engine: Engine, operation: str, task: Task, *, changed: bool) -> TaskReply:
    now = engine.clock.now()
    around, savings, waking, agent = await engine.ledger.read(
        lambda tx: (
            Surroundings.read(tx, [task], now),
            _savings(tx, task),
            list(_waking_warnings(engine, tx, task)),
            tx.agents.get(task.agent_id),
        )
    )
    view = task_view(engine, task, around)
    warnings = await warnings_about(engine, task, around, is_new=operation in _WORDING) + waking
    receipt = Receipt(
        operation=operation,
        task_id=task.id,
        status=task.status,
        status_meaning=_meaning(task, view.execution_state),
        changed=changed,
        schedule=view.schedule,
        next_execution_at=view.next_execution_at,
        next_executions=upcoming(task, around.pauses, 3),
        execution_state=view.execution_state,
        result_access=ResultAccess(
            mode="bound-session" if task.session_id else "execution-session",
            session_id=task.session_id,
            inspect_runs_command=f"wakeful task runs {task.id} --full",
        ),
        delivery=destination(engine, task.spec),
        deployment=deployment(engine, with_defaults(task.spec, agent)),
        persistence=persistence(engine.parts.home),
        manage=Manage(
            stop_command=f"wakeful task stop {task.id}",
            url=f"{engine.parts.address}/tasks/{task.id}",
        ),
        warnings=[*_reading_warnings(task, warnings), *warnings],
    )
    return TaskReply(task=view, receipt=receipt, savings=savings)


def webhook_of(engine: Engine, task: Task) -> Webhook | None:
    secret = task.webhook_secret
    return Webhook(url=webhook_url(engine, task), secret=secret) if secret else None


def _savings(tx: Reader, task: Task) -> Savings | None:
    if task.spec.source is None:
        return None
    avoided = task.state.quiet_count if task.spec.prompt else 0
    tokens, dollars = tx.runs.usual_usage(task.id)
    return Savings(
        checks_made=task.state.check_count,
        model_calls_avoided=avoided,
        estimated_tokens_saved=None if tokens is None else round(tokens * avoided),
        estimated_usd_saved=None if dollars is None else round(dollars * avoided, 4),
    )


def _waking_warnings(engine: Engine, tx: Reader, task: Task) -> Iterator[str]:
    spec, state = task.spec, task.state
    if spec.source is not None and not spec.is_scheduled:
        yield msg(
            "It has no schedule, so it checks only on `wakeful task check-now`. Add {--every}."
        )
    if state.last_error and state.backoff_until and task.status is TaskStatus.RUNNING:
        until = say_time(state.backoff_until, spec.tz)
        yield msg(
            "Its last check failed, so the next waits until {time}: {why}",
            time=until,
            why=state.last_error.message,
        )
    if spec.after_task is not None and tx.tasks.get(spec.after_task) is None:
        yield f"The task that it follows, {spec.after_task}, is deleted. Change --after-task."
    if trouble := (engine.cluster.file_troubles() | engine.dispatcher.file_troubles).get(task.id):
        yield f"Its --on-file sees nothing: {trouble}"
    yield from refusal_warnings(tx, task, engine.clock.now())


def _reading_warnings(task: Task, others: list[str]) -> Iterator[str]:
    if (reading := task.state.last_reading) is None or task.state.last_error:
        return
    if reading.error is None and not reading.text.strip():
        yield msg("Its watch reads nothing at all. If that is not expected, it may never see news.")
    # What blocks its runs also stops its check, and is said once.
    elif reading.error and not any(reading.error.message in other for other in others):
        yield msg("Its watch could not read its target: {why}", why=reading.error.message)


def _say_owed(task: Task, owed: OwedEvents) -> str:
    if owed.waiting == owed.count:
        then = msg("Its next run gets them.")
    else:
        then = msg(
            "Use `wakeful run retry {run}`, or `wakeful task dismiss {task}`.",
            run=owed.run_id,
            task=task.id,
        )
    return msg(
        "News is still owed: a run failed with {n:,} event(s). {then}", n=owed.count, then=then
    )


def _meaning(task: Task, state: ExecutionState) -> str:
    standing = _STANDING[task.status]
    if task.status is TaskStatus.RUNNING and not task.spec.is_scheduled:
        verb = "check-now" if task.spec.source else "run-now"
        by_hand = f"It has no schedule, and runs only by `wakeful task {verb}`"
        standing = "Waiting for events" if task.spec.has_events else by_hand
    elif task.recheck_at is not None:
        standing = "Blocked until a check succeeds"
    return f"{standing}; {_ACTIVITY[state]}. {task.reason or ''}".strip()


async def warnings_about(
    engine: Engine, task: Task, around: Surroundings, *, is_new: bool
) -> list[str]:
    """Advice on wording is for a task that is new or just changed: the owner may well ignore it."""
    if task.status is TaskStatus.ARCHIVED:
        return []
    parts = engine.parts
    agent, session = await engine.ledger.read(
        lambda tx: (tx.agents.get(task.agent_id), tx.sessions.get(task.session_id or ""))
    )
    checked = await asyncio.to_thread(preflight, with_defaults(task.spec, agent), task, parts)
    problems, placement = await parts.cluster.foresee(checked.spec, checked.problems)
    problems += missing_session(task, session)
    warnings: list[str] = [
        msg("Its runs will be blocked: {why}", why=it.message) for it in problems
    ]
    warnings += placement + checked.warnings
    warnings += await asyncio.to_thread(list, confinement.advice(parts.home, checked.spec))
    spec = task.spec
    warnings += [f"Lost in its import: {loss}" for loss in spec.losses]
    for name in (it for it in spec.channels if parts.routes.channels.get(it) is None):
        warnings.append(f"Its channel does not exist yet: `wakeful channel add {name} URL`.")
    if is_new:
        warnings += await asyncio.to_thread(list, prompt_warnings(spec))
        warnings += drift_warnings(spec)
        warnings += await asyncio.to_thread(list, remote_warnings(parts.home, checked.spec))
    speaks = spec.message or spec.hold != "never" or spec.deliver_when != "always"
    if speaks and not spec.review and not parts.routes.for_results(spec):
        warnings.append(
            msg("Its results go nowhere. Add {--deliver} CHANNEL, or set default_deliver.")
        )
    if spec.prompt is not None:
        pressing = parts.budgets.pressing(task.id, spec, Spend(), around.now)
        warnings += [str(standing) for standing in pressing if standing.whose == task.id]
    if owed := around.owed.get(task.id):
        warnings.append(_say_owed(task, owed))
    last = around.latest.get(task.id)
    if last and last.usage and last.usage.cost_usd is None and "usd" in "".join(spec.budgets):
        warnings.append(f"{last.model} has no known price, so only a budget in tokens limits it.")
    if task.backoff_until and task.backoff_until > around.now:
        until = say_time(task.backoff_until, spec.tz)
        warnings.append(
            msg("Its model keeps failing, so its slots are skipped until {time}.", time=until)
        )
    if trouble := engine.dispatcher.trouble:
        warnings.append(msg("It will not fire: {why}", why=trouble.message))
    if task.last_slot and task.is_ahead_of(around.now):
        warnings.append(
            f"Its slots are on record up to {say_time(task.last_slot, task.spec.tz)}, and none "
            f"runs twice. If the clock was wrong then, use `wakeful task rerun {task.id}`."
        )
    if pause := pause_at(around.now, task, around.pauses):
        warnings.append(
            msg(
                "It is paused until {time}. Slots before then are skipped.",
                time=say_time(pause.until, spec.tz),
            )
            if pause.until
            else msg("It is paused until `wakeful resume`. Slots before then are skipped.")
        )
    return warnings + engine.warnings()

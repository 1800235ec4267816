"""The receipt: what a command did to a task, what that means, and what stands in its way."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from wakeful.config.home import Home
from wakeful.delivery.routes import Routes
from wakeful.domain.agent import with_defaults
from wakeful.domain.slots import upcoming
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.types import Instant, MessageText, Model
from wakeful.engine.clock import Clock
from wakeful.engine.commands import Changed
from wakeful.engine.engine import Engine
from wakeful.engine.identity import Identity
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader
from wakeful.operations.host.persistence import Persistence, persistence
from wakeful.operations.tasks.deployment import (
    Deployment,
    Destination,
    describe_deployment,
    describe_destination,
)
from wakeful.operations.tasks.views import (
    ExecutionState,
    Surroundings,
    TaskView,
    TaskViews,
)
from wakeful.operations.tasks.warnings import TaskWarnings, reading_warnings
from wakeful.runtimes.registry import Runtimes

_AUTHORING = ("add", "create-direct", "update")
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


@dataclass
class Receipts:
    home: Home
    ledger: Ledger
    clock: Clock
    identity: Identity
    routes: Routes
    runtimes: Runtimes
    views: TaskViews
    warnings: TaskWarnings

    async def reply(self, operation: str, task: Task, *, changed: bool) -> TaskReply:
        now = self.clock.now()
        around, savings, waking, agent = await self.ledger.read(
            lambda tx: (
                Surroundings.read(tx, [task], now),
                _savings(tx, task),
                list(self.warnings.about_waking(tx, task, now)),
                tx.agents.get(task.agent_id),
            )
        )
        view = self.views.of(task, around)
        warnings = await self.warnings.about(task, around, is_new=operation in _AUTHORING) + waking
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
            delivery=describe_destination(task.spec, self.routes),
            deployment=describe_deployment(with_defaults(task.spec, agent), self.runtimes),
            persistence=persistence(self.home),
            manage=Manage(
                stop_command=f"wakeful task stop {task.id}",
                url=f"{self.identity.address}/tasks/{task.id}",
            ),
            warnings=[*reading_warnings(task, warnings), *warnings],
        )
        return TaskReply(task=view, receipt=receipt, savings=savings)

    async def after(self, operation: str, done: Changed) -> TaskReply:
        return await self.reply(operation, done.task, changed=done.changed)

    def webhook(self, task: Task) -> Webhook | None:
        secret = task.webhook_secret
        return Webhook(url=self.views.webhook_url(task), secret=secret) if secret else None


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


def _meaning(task: Task, state: ExecutionState) -> str:
    standing = _STANDING[task.status]
    if task.status is TaskStatus.RUNNING and not task.spec.is_scheduled:
        verb = "check-now" if task.spec.source else "run-now"
        by_hand = f"It has no schedule, and runs only by `wakeful task {verb}`"
        standing = "Waiting for events" if task.spec.has_events else by_hand
    elif task.recheck_at is not None:
        standing = "Blocked until a check succeeds"
    return f"{standing}; {_ACTIVITY[state]}. {task.reason or ''}".strip()


# TEMPORARY, to the end of the file
async def task_reply(engine: Engine, operation: str, task: Task, *, changed: bool) -> TaskReply:
    return await engine[Receipts].reply(operation, task, changed=changed)


def webhook_of(engine: Engine, task: Task) -> Webhook | None:
    return engine[Receipts].webhook(task)


async def warnings_about(
    engine: Engine, task: Task, around: Surroundings, *, is_new: bool
) -> list[str]:
    return await engine[TaskWarnings].about(task, around, is_new=is_new)

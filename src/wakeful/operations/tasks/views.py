"""Tasks as callers see them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from wakeful.domain.delivery import Delivery
from wakeful.domain.run import Run, RunStatus
from wakeful.domain.run_view import RunView, run_view
from wakeful.domain.slots import upcoming
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Pause, Task, TaskStatus
from wakeful.domain.trigger_state import TriggerState
from wakeful.domain.types import Instant, MessageText, Model, option
from wakeful.engine.dispatcher import Dispatcher
from wakeful.engine.engine import Engine
from wakeful.engine.identity import Identity
from wakeful.ledger.tables.events import OwedEvents
from wakeful.ledger.transaction import Reader

ExecutionState = Literal["idle", "checking", "queued", "running", "stopping"]
Reference = Annotated[str, Field(max_length=200)]


class NamedTask(Model):
    id: Reference = option("The task's id, or its name.", "ID", default=..., style="positional")


class TaskView(TaskSpec):
    id: str
    status: TaskStatus
    status_reason: MessageText | None
    execution_state: ExecutionState
    schedule: str
    next_execution_at: Instant | None
    executions: int
    agent_id: str
    session_id: str | None
    made_by: str | None
    trigger_state: TriggerState | None
    webhook_url: str | None
    waiting_events: int
    owed_events: int
    """Those that a run failed with, and that are neither told nor dismissed yet."""
    last_run: RunView | None
    created_at: Instant
    updated_at: Instant


@dataclass(frozen=True)
class Surroundings:
    """What the views of some tasks need besides the tasks themselves, read in a few queries."""

    now: datetime
    pauses: list[Pause]
    live: dict[str | None, Run]
    latest: dict[str | None, Run]
    waiting_events: dict[str, int]
    deliveries: dict[str | None, list[Delivery]]
    owed: dict[str, OwedEvents]

    @classmethod
    def read(cls, tx: Reader, tasks: list[Task], now: datetime) -> "Surroundings":
        ids = [task.id for task in tasks]
        live = sorted(tx.runs.all_live(ids), key=lambda run: run.status is RunStatus.RUNNING)
        by_task = {run.task_id: run for run in live}
        waiting = tx.events.waiting_counts(ids) if any(t.spec.has_events for t in tasks) else {}
        latest = tx.runs.latest(ids)
        deliveries = tx.deliveries.of_runs([run.id for run in latest.values()])
        owed = tx.events.owed([task.id for task in tasks if task.id in latest])
        return cls(now, tx.pauses.since(now), by_task, latest, waiting, deliveries, owed)


@dataclass
class TaskViews:
    identity: Identity
    dispatcher: Dispatcher

    def of(self, task: Task, around: Surroundings) -> TaskView:
        latest = around.latest.get(task.id)
        return TaskView(
            **vars(task.spec),
            id=task.id,
            status=task.status,
            status_reason=task.reason,
            execution_state=self._execution_state(task, around.live.get(task.id)),
            schedule=task.schedule.describe(),
            next_execution_at=next(iter(upcoming(task, around.pauses, 1)), None),
            executions=task.executions,
            agent_id=task.agent_id,
            session_id=task.session_id,
            made_by=task.made_by,
            trigger_state=task.state if task.spec.source else None,
            webhook_url=self.webhook_url(task) if task.spec.on_webhook else None,
            waiting_events=around.waiting_events.get(task.id, 0),
            owed_events=owed.count if (owed := around.owed.get(task.id)) else 0,
            last_run=run_view(latest, task.spec.name, around.deliveries[latest.id], full=False)
            if latest
            else None,
            created_at=task.created_at,
            updated_at=task.updated_at,
        )

    def webhook_url(self, task: Task) -> str:
        return f"{self.identity.address}/hooks/{task.id}"

    def _execution_state(self, task: Task, run: Run | None) -> ExecutionState:
        if run is None:
            return "checking" if task.check_slot or task.id in self.dispatcher.checking else "idle"
        if run.status is RunStatus.QUEUED:
            return "queued"
        live = self.dispatcher.runs.get(run.id)
        return "stopping" if live and live.halted else "running"


def task_view(engine: Engine, task: Task, around: Surroundings) -> TaskView:  # TEMPORARY
    return engine[TaskViews].of(task, around)

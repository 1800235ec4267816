"""The receipt: what a command did to a task, what that means, and what stands in its way."""

import asyncio
from typing import Literal

from wakeful.domain.slots import upcoming
from wakeful.domain.task import Task, TaskStatus, pause_at
from wakeful.domain.times import say_time
from wakeful.domain.types import Instant, Model
from wakeful.engine.engine import Engine
from wakeful.engine.preflight import preflight
from wakeful.operations.views import ExecutionState, Surroundings, TaskView, task_view

_ACTIVITY = {
    "idle": "nothing is executing now",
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
    mode: Literal["execution-session"] = "execution-session"
    inspect_runs_command: str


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
    warnings: list[str]


class TaskReply(Model):
    task: TaskView
    receipt: Receipt


async def task_reply(engine: Engine, operation: str, task: Task, *, changed: bool) -> TaskReply:
    now = engine.clock.now()
    around = await engine.ledger.read(lambda books: Surroundings.read(books, [task], now))
    view = task_view(engine, task, around)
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
        result_access=ResultAccess(inspect_runs_command=f"wakeful task runs {task.id} --full"),
        warnings=await _warnings(engine, task, around),
    )
    return TaskReply(task=view, receipt=receipt)


def _meaning(task: Task, state: ExecutionState) -> str:
    standing = _STANDING[task.status]
    if task.status is TaskStatus.RUNNING and not (task.spec.repeats or task.spec.is_one_off):
        standing = "It has no schedule, and runs only by `wakeful task run-now`"
    return f"{standing}; {_ACTIVITY[state]}. {task.reason or ''}".strip()


async def _warnings(engine: Engine, task: Task, around: Surroundings) -> list[str]:
    if task.status is TaskStatus.ARCHIVED:
        return []
    parts = engine.parts
    checked = await asyncio.to_thread(preflight, task, parts.runtimes, parts.secrets)
    warnings = [f"Its runs will be blocked: {problem.message}" for problem in checked.problems]
    if trouble := engine.dispatcher.trouble:
        warnings.append(f"It will not fire: {trouble.message}")
    if pause := pause_at(around.now, task, around.pauses):
        until = say_time(pause.until, task.spec.tz) if pause.until else "`wakeful resume`"
        warnings.append(f"It is paused until {until}. Slots before then are skipped.")
    return warnings + parts.settings.warnings()

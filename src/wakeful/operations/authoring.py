"""Making and changing tasks."""

import os
from datetime import datetime

from wakeful.domain import lifecycle
from wakeful.domain.choices import Short, TaskChoices
from wakeful.domain.compose import check_action, check_interval, compose
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import option
from wakeful.errors import WakefulError
from wakeful.operations import origin
from wakeful.operations.declare import Call, operation
from wakeful.operations.receipt import TaskReply, task_reply
from wakeful.operations.views import NamedTask

_BAD_CHOICES = (
    *("action_missing", "action_conflict", "schedule_conflict", "option_conflict"),
    *("prompt_empty", "prompt_too_large", "cron_invalid", "zone_unknown", "duration_invalid"),
    *("time_invalid", "time_in_past", "time_nonexistent", "time_ambiguous"),
    *("interval_too_short", "jitter_too_long", "active_hours_invalid", "schedule_never_fires"),
    *("model_invalid", "tool_unknown", "env_invalid", "path_invalid"),
)


class AddTask(TaskChoices):
    name: Short = option("A name to know it by.", "NAME", default=..., style="positional")


class CreateTask(TaskChoices):
    name: Short = option("A name to know it by.", "NAME", default=...)


class UpdateTask(TaskChoices, NamedTask):
    name: Short | None = option("A new name.", "NAME")
    clear: list[Short] | None = option(
        "Put a flag back to its default; `schedule` removes the whole schedule.", "FIELD"
    )


@operation(
    "task add",
    'wakeful task add brief --cron "0 8 * * mon-fri" --prompt "Tell me what changed here"',
    fails=_BAD_CHOICES,
)
async def add(call: Call, given: AddTask) -> TaskReply:
    """Create a task and enable it.

    Give one action (a prompt or a script) and at most one schedule. With no schedule, the task
    runs only by `task run-now`.
    """
    return await _create(call, given, "add", enable=True)


@operation(
    "task create-direct",
    'wakeful task create-direct --name backup --every 1d --script "./backup.sh"',
    fails=_BAD_CHOICES,
)
async def create_direct(call: Call, given: CreateTask) -> TaskReply:
    """Create a task without enabling it.

    Its status is `todo` until `task run`.
    """
    return await _create(call, given, "create-direct", enable=False)


@operation(
    "task update",
    'wakeful task update brief --cron "30 7 * * mon-fri" --clear model',
    fails=("task_not_found", "field_unknown", *_BAD_CHOICES),
)
async def update(call: Call, given: UpdateTask) -> TaskReply:
    """Change a task, with effect from its next run.

    A new schedule or action replaces the old one, and a repeatable flag replaces its whole list.
    The next slot moves only if the timing changes.
    """
    if not given.model_fields_set - {"id", "origin"}:
        raise WakefulError("input_invalid", "Nothing to change. Give a flag, or --clear FIELD.")

    def revise(task: Task, now: datetime) -> None:
        spec = _spec(call, task.id, task.spec, given, now)
        if spec != task.spec:
            lifecycle.revise(task, spec, now)

    done = await call.engine.change(given.id, revise)
    _make_managed_workspace(call, done.task)
    return await task_reply(call.engine, "update", done.task, changed=done.changed)


async def _create(call: Call, given: AddTask | CreateTask, name: str, *, enable: bool) -> TaskReply:
    now = call.engine.clock.now()
    task = lifecycle.create(
        TaskSpec(name=given.name, tz=origin.default_zone(given.origin, given.tz)), now
    )
    task.spec = _spec(call, task.id, task.spec, given, now)
    _make_managed_workspace(call, task)
    task = await call.engine.create(task, enable=enable)
    return await task_reply(call.engine, name, task, changed=True)


def _spec(call: Call, task_id: str, base: TaskSpec, given: TaskChoices, now: datetime) -> TaskSpec:
    spec = compose(base, given, now, getattr(given, "clear", None) or ())
    check_action(spec)
    if (spec.every, spec.runtime) != (base.every, base.runtime):
        check_interval(spec, call.engine.parts.settings.get().min_interval)
    spec.workspace = spec.workspace or origin.default_workspace(call, given.origin, task_id)
    if not spec.path or given.script is not None:  # A script is written for its author's PATH.
        spec.path = origin.default_path(call, given.origin)
    return spec


def _make_managed_workspace(call: Call, task: Task) -> None:
    if task.spec.workspace == origin.managed_workspace(call, task.id):
        os.makedirs(task.spec.workspace, exist_ok=True)

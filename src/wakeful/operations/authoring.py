"""Making and changing tasks."""

import os
from datetime import datetime

from wakeful.domain import lifecycle
from wakeful.domain.choices import Short, TaskChoices
from wakeful.domain.compose import check_action, check_interval, compose
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.trigger import Watch
from wakeful.domain.types import option
from wakeful.engine.events import refuse_cycle
from wakeful.engine.lookup import find_task
from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Books
from wakeful.operations import origin
from wakeful.operations.declare import Call, operation
from wakeful.operations.receipt import TaskReply, task_reply, webhook_of
from wakeful.operations.views import NamedTask

_BAD_CHOICES = (
    *("action_missing", "action_conflict", "schedule_conflict", "option_conflict"),
    *("prompt_empty", "prompt_too_large", "cron_invalid", "zone_unknown", "duration_invalid"),
    *("time_invalid", "time_in_past", "time_nonexistent", "time_ambiguous"),
    *("interval_too_short", "jitter_too_long", "active_hours_invalid", "schedule_never_fires"),
    *("model_invalid", "tool_unknown", "env_invalid", "path_invalid"),
    *("activation_conflict", "trigger_invalid", "watch_invalid", "task_cycle", "channel_not_found"),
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

    Give one action (a prompt, a script or a message) and at most one schedule. With no schedule
    and no event, the task runs only by `task run-now`.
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
    fails=("task_not_found", "field_unknown", "activation_pending", *_BAD_CHOICES),
)
async def update(call: Call, given: UpdateTask) -> TaskReply:
    """Change a task, with effect from its next run.

    A new schedule or action replaces the old one, and a repeatable flag replaces its whole list.
    The next slot moves only if the timing changes.
    """
    if not given.model_fields_set - {"id", "origin"}:
        raise WakefulError("input_invalid", "Nothing to change. Give a flag, or --clear FIELD.")

    engine = call.engine
    old = await engine.ledger.read(lambda books: find_task(books, given.id))
    await _vet(call, old.spec, _spec(call, old.id, old.spec, given, engine.clock.now()))

    def revise(books: Books, task: Task, now: datetime) -> None:
        spec = _spec(call, task.id, task.spec, given, now)
        _link(books, task.id, spec, given)
        if spec != task.spec:
            lifecycle.revise(task, spec, now)

    done = await engine.edit(old.id, revise)
    return await _reply(call, "update", done.task, given, changed=done.changed)


async def _create(call: Call, given: AddTask | CreateTask, name: str, *, enable: bool) -> TaskReply:
    now = call.engine.clock.now()
    task = lifecycle.create(
        TaskSpec(name=given.name, tz=origin.default_zone(given.origin, given.tz)), now
    )
    blank, task.spec = task.spec, _spec(call, task.id, task.spec, given, now)
    await _vet(call, blank, task.spec)
    if given.after_task is not None:
        await call.engine.ledger.read(lambda books: _link(books, task.id, task.spec, given))
    _make_managed_workspace(call, task)  # Before a first slot can come.
    return await _reply(
        call, name, await call.engine.create(task, enable=enable), given, changed=True
    )


async def _reply(
    call: Call, name: str, task: Task, given: TaskChoices, *, changed: bool
) -> TaskReply:
    _make_managed_workspace(call, task)
    reply = await task_reply(call.engine, name, task, changed=changed)
    reply.webhook = webhook_of(call.engine, task) if given.on_webhook else None
    return reply


async def _vet(call: Call, old: TaskSpec, spec: TaskSpec) -> None:
    """Refuse now what could only ever fail later."""
    checker = call.engine.parts.checker
    for name in sorted({*spec.channels} - {*old.channels}):
        call.engine.parts.routes.channels.find(name)
    if spec.source is not None and spec.source != old.source:
        await checker.validate(spec.source)
    if spec.on_file is not None and spec.on_file != old.on_file:
        await checker.validate(Watch(kind="file", target=spec.on_file))


def _link(books: Books, task_id: str, spec: TaskSpec, given: TaskChoices) -> None:
    """Name the earlier task by its id, which outlasts a renaming."""
    if given.after_task is not None:
        earlier = find_task(books, given.after_task)
        refuse_cycle(books, task_id, earlier)
        spec.after_task = earlier.id


def _spec(call: Call, task_id: str, base: TaskSpec, given: TaskChoices, now: datetime) -> TaskSpec:
    spec = compose(base, given, now, getattr(given, "clear", None) or ())
    check_action(spec)
    if (spec.every, spec.runtime, spec.source) != (base.every, base.runtime, base.source):
        check_interval(spec, call.engine.parts.settings.get().min_interval)
    spec.workspace = spec.workspace or origin.default_workspace(call, given.origin, task_id)
    # A command is written for its author's PATH.
    if not spec.path or given.script or given.trigger or given.watch_command:
        spec.path = origin.default_path(call, given.origin)
    return spec


def _make_managed_workspace(call: Call, task: Task) -> None:
    if task.spec.workspace == origin.managed_workspace(call, task.id):
        os.makedirs(task.spec.workspace, exist_ok=True)

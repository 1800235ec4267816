"""Making and changing tasks."""

import os
from datetime import datetime

from wakeful.domain import lifecycle
from wakeful.domain.choices import Short, TaskChoices
from wakeful.domain.ids import agent_id_of
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import option
from wakeful.engine.lookup import find_task
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.callers import origin, outsiders
from wakeful.operations.callers.authority import may_enable
from wakeful.operations.declare import Call, Repeatable, operation
from wakeful.operations.tasks.receipt import TaskReply, task_reply, webhook_of
from wakeful.operations.tasks.specs import build_spec, vet
from wakeful.operations.tasks.views import NamedTask

BAD_CHOICES = (
    *("action_missing", "action_conflict", "schedule_conflict", "option_conflict"),
    *("prompt_empty", "prompt_too_large", "cron_invalid", "zone_unknown", "duration_invalid"),
    *("time_invalid", "time_in_past", "time_nonexistent", "time_ambiguous"),
    *("interval_too_short", "jitter_too_long", "active_hours_invalid", "schedule_never_fires"),
    *("model_invalid", "tool_unknown", "env_invalid", "path_invalid", "host_invalid"),
    *("activation_conflict", "trigger_invalid", "watch_invalid", "task_cycle", "channel_not_found"),
    *("budget_invalid", "profile_not_found", "session_not_found", "permission_mode_conflict"),
)


class AddTask(Repeatable, TaskChoices):
    name: Short = option("A name to know it by.", "NAME", default=..., style="positional")


class CreateTask(Repeatable, TaskChoices):
    name: Short = option("A name to know it by.", "NAME", default=...)


class UpdateTask(TaskChoices, NamedTask):
    name: Short | None = option("A new name.", "NAME")
    clear: list[Short] | None = option(
        "Put a flag back to its default; `schedule` removes the whole schedule.", "FIELD"
    )


@operation(
    "task add",
    'wakeful task add brief --cron "0 8 * * mon-fri" --prompt "Tell me what changed here"',
    fails=BAD_CHOICES,
    for_runs=True,
)
async def add(call: Call, given: AddTask) -> TaskReply:
    """Create a task and enable it.

    Give one action (a prompt, a script or a message) and at most one schedule. With no schedule
    and no event, the task runs only by `task run-now`.
    """
    return await create_task(call, given, "add", enable=True)


@operation(
    "task create-direct",
    'wakeful task create-direct --name backup --every 1d --script "./backup.sh"',
    fails=BAD_CHOICES,
    for_runs=True,
)
async def create_direct(call: Call, given: CreateTask) -> TaskReply:
    """Create a task without enabling it.

    Its status is `todo` until `task run`.
    """
    return await create_task(call, given, "create-direct", enable=False)


@operation(
    "task update",
    'wakeful task update brief --cron "30 7 * * mon-fri" --clear model',
    fails=("task_not_found", "field_unknown", "activation_pending", *BAD_CHOICES),
    on_task="manages",
)
async def update(call: Call, given: UpdateTask) -> TaskReply:
    """Change a task, with effect from its next run.

    A new schedule or action replaces the old one, and a repeatable flag replaces its whole list.
    The next slot moves only if the timing changes.
    """
    if not given.model_fields_set - {"id", "origin"}:
        raise WakefulError("input_invalid", "Nothing to change. Give a flag, or --clear FIELD.")

    engine = call.engine

    def draft(tx: Reader) -> tuple[Task, TaskSpec]:
        task = find_task(tx, given.id)
        return task, build_spec(call, tx, task, given, engine.clock.now())

    old, spec = await engine.ledger.read(draft)
    await vet(call, old.spec, spec)
    await _mark_session(call, spec)

    def revise(tx: Reader, task: Task, now: datetime) -> None:
        if (spec := build_spec(call, tx, task, given, now)) != task.spec:
            task.agent_id = agent_id_of(spec.workspace)
            lifecycle.revise(task, spec, now)

    done = await engine.edit(old.id, revise)
    rewatched = done.task.spec.watch != old.spec.watch
    return await _reply(call, "update", done.task, given, changed=done.changed, read=rewatched)


async def create_task(
    call: Call, given: AddTask | CreateTask, operation: str, *, enable: bool, id: str | None = None
) -> TaskReply:
    engine, now = call.engine, call.engine.clock.now()
    task = await engine.ledger.read(lambda tx: new_task(call, tx, given, now, id))
    await vet(call, TaskSpec(name=given.name), task.spec)
    await _mark_session(call, task.spec)
    withheld = enable and call.run is not None and not may_enable(call.run)
    make_managed_workspace(call, task)  # Before a first slot can come.
    task = await engine.create(task, enable=enable and not withheld)
    reply = await _reply(call, operation, task, given, changed=True, read=True)
    if withheld:
        why = (
            "A run that nobody is watching made it, so it waits for its owner's `wakeful task run`."
        )
        reply.receipt.warnings.append(why)
    return reply


def new_task(
    call: Call, tx: Reader, given: AddTask | CreateTask, now: datetime, id: str | None = None
) -> Task:
    """The task that the choices make. It is not vetted, armed or stored yet."""
    zone = call.run.started.spec.tz if call.run else origin.default_zone(given.origin, given.tz)
    task = lifecycle.create(TaskSpec(name=given.name, tz=zone), now)
    task.id = id or task.id
    task.spec = build_spec(call, tx, task, given, now)
    task.agent_id = agent_id_of(task.spec.workspace)
    task.made_by = call.run.started.owner_id if call.run else call.actor
    task.depth = maker.depth + 1 if call.run and (maker := call.run.started.task) else 0
    return task


async def _mark_session(call: Call, spec: TaskSpec) -> None:
    """Before a task that a token has worded can speak in it."""

    def mark(tx: Transaction) -> None:
        if session := tx.sessions.get(spec.session or ""):
            outsiders.admit_to_session(tx, call, session.id)

    if call.is_limited and spec.is_bound:
        await call.engine.ledger.write(mark)


async def _reply(
    call: Call, name: str, task: Task, given: TaskChoices, *, changed: bool, read: bool
) -> TaskReply:
    make_managed_workspace(call, task)
    if read:
        await call.engine.dispatcher.read_first(task)
    reply = await task_reply(call.engine, name, task, changed=changed)
    if "name" in given.model_fields_set:
        reply.receipt.warnings += await _namesake_warnings(call, task)
    reply.webhook = webhook_of(call.engine, task) if given.on_webhook and not call.run else None
    return reply


async def _namesake_warnings(call: Call, task: Task) -> list[str]:
    """Mending a mistake by typing `task add` again leaves both tasks running."""
    named = await call.engine.ledger.read(
        lambda tx: tx.tasks.named(task.spec.name, 2, call.own_profile, call.agents)
    )
    return [
        f"{other.id} ({other.status}) has this name too, so commands now need an id. "
        f"If this task replaces it: `wakeful task delete {other.id}`."
        for other in named
        if other.id != task.id
    ][:1]


def make_managed_workspace(call: Call, task: Task) -> None:
    folder = task.spec.workspace
    if folder.endswith(task.id) and folder == origin.managed_workspace(call, task.id):
        os.makedirs(folder, exist_ok=True)

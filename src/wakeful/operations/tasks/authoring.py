"""Making and changing tasks."""

from dataclasses import dataclass
from datetime import datetime

from wakeful.domain import lifecycle
from wakeful.domain.choices import Short, TaskChoices
from wakeful.domain.ids import agent_id_of
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import option
from wakeful.engine.commands import Commands
from wakeful.engine.dispatcher import Dispatcher
from wakeful.engine.lookup import find_task
from wakeful.errors import WakefulError, msg
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.callers.access import may_enable
from wakeful.operations.callers.limits import TokenLimits
from wakeful.operations.declare import Call, operation
from wakeful.operations.tasks.receipt import Receipts, TaskReply
from wakeful.operations.tasks.specs import AddTask as AddTask
from wakeful.operations.tasks.specs import CreateTask as CreateTask
from wakeful.operations.tasks.specs import Specs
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


class UpdateTask(TaskChoices, NamedTask):
    name: Short | None = option("A new name.", "NAME")
    clear: list[Short] | None = option(
        "Put a flag back to its default; `schedule` removes the whole schedule.", "FIELD"
    )


@dataclass
class Authoring:
    """Stores a new or changed task, once its spec is checked."""

    specs: Specs
    token_limits: TokenLimits
    commands: Commands
    dispatcher: Dispatcher
    receipts: Receipts

    async def create(
        self,
        call: Call,
        given: AddTask | CreateTask,
        operation: str,
        *,
        enable: bool,
        id: str | None = None,
    ) -> TaskReply:
        now = call.now()
        task = await call.read(lambda tx: self.specs.new_task(call, tx, given, now, id))
        await self.specs.vet(TaskSpec(name=given.name), task.spec)
        await self._mark_session(call, task.spec)
        withheld = enable and call.run is not None and not may_enable(call.run)
        self.specs.make_managed_workspace(task)  # Before a first slot can come.
        task = await self.commands.create(task, enable=enable and not withheld)
        reply = await self._reply(call, operation, task, given, changed=True, read=True)
        if withheld:
            why = msg(
                "A run that nobody is watching made it, so it waits for its owner's "
                "`wakeful task run`."
            )
            reply.receipt.warnings.append(why)
        return reply

    async def update(self, call: Call, given: UpdateTask) -> TaskReply:
        def build(tx: Reader) -> tuple[Task, TaskSpec]:
            task = find_task(tx, given.id)
            return task, self.specs.build(call, tx, task, given, call.now())

        old, spec = await call.read(build)
        await self.specs.vet(old.spec, spec)
        await self._mark_session(call, spec)

        def revise(tx: Reader, task: Task, now: datetime) -> None:
            if (spec := self.specs.build(call, tx, task, given, now)) != task.spec:
                task.agent_id = agent_id_of(spec.workspace)
                lifecycle.revise(task, spec, now)

        done = await self.commands.edit(old.id, revise)
        rewatched = done.task.spec.watch != old.spec.watch
        return await self._reply(
            call, "update", done.task, given, changed=done.changed, read=rewatched
        )

    async def _mark_session(self, call: Call, spec: TaskSpec) -> None:
        """Mark the session that a limited token's task will speak in, before it can."""

        def mark(tx: Transaction) -> None:
            if session := tx.sessions.get(spec.session or ""):
                self.token_limits.admit_to_session(tx, call, session.id)

        if call.is_limited and spec.is_bound:
            await call.write(mark)

    async def _reply(
        self, call: Call, name: str, task: Task, given: TaskChoices, *, changed: bool, read: bool
    ) -> TaskReply:
        self.specs.make_managed_workspace(task)
        if read:
            await self.dispatcher.read_first(task)
        reply = await self.receipts.reply(name, task, changed=changed)
        if "name" in given.model_fields_set:
            reply.receipt.warnings += await _namesake_warnings(call, task)
        reply.webhook = self.receipts.webhook(task) if given.on_webhook and not call.run else None
        return reply


async def _namesake_warnings(call: Call, task: Task) -> list[str]:
    """Mending a mistake by typing `task add` again leaves both tasks running."""
    named = await call.read(
        lambda tx: tx.tasks.named(task.spec.name, 2, call.own_profile, call.agents)
    )
    return [
        f"{other.id} ({other.status}) has this name too, so commands now need an id. "
        f"If this task replaces it: `wakeful task delete {other.id}`."
        for other in named
        if other.id != task.id
    ][:1]


@operation(
    "task add",
    'wakeful task add brief --cron "0 8 * * mon-fri" --prompt "Tell me what changed here"',
    fails=BAD_CHOICES,
    for_runs=True,
)
async def add(call: Call, given: AddTask, authoring: Authoring) -> TaskReply:
    """Create a task and enable it.

    Give one action (a prompt, a script or a message) and at most one schedule. With no schedule
    and no event, the task runs only by `task run-now`.
    """
    return await authoring.create(call, given, "add", enable=True)


@operation(
    "task create-direct",
    'wakeful task create-direct --name backup --every 1d --script "./backup.sh"',
    fails=BAD_CHOICES,
    for_runs=True,
)
async def create_direct(call: Call, given: CreateTask, authoring: Authoring) -> TaskReply:
    """Create a task without enabling it.

    Its status is `todo` until `task run`.
    """
    return await authoring.create(call, given, "create-direct", enable=False)


@operation(
    "task update",
    'wakeful task update brief --cron "30 7 * * mon-fri" --clear model',
    fails=("task_not_found", "field_unknown", "activation_pending", *BAD_CHOICES),
    on_task="manages",
)
async def update(call: Call, given: UpdateTask, authoring: Authoring) -> TaskReply:
    """Change a task, with effect from its next run.

    A new schedule or action replaces the old one, and a repeatable flag replaces its whole list.
    The next slot moves only if the timing changes.
    """
    if not given.model_fields_set - {"id", "origin"}:
        raise WakefulError("input_invalid", "Nothing to change. Give a flag, or --clear FIELD.")
    return await authoring.update(call, given)


# TEMPORARY, to the end of the file
async def create_task(
    call: Call, given: AddTask | CreateTask, operation: str, *, enable: bool, id: str | None = None
) -> TaskReply:
    return await call.services[Authoring].create(call, given, operation, enable=enable, id=id)


def new_task(call: Call, tx: Reader, given: AddTask | CreateTask, now: datetime) -> Task:
    return call.services[Specs].new_task(call, tx, given, now)


def make_managed_workspace(call: Call, task: Task) -> None:
    call.services[Specs].make_managed_workspace(task)

"""A candidate: a task file that is valid and ready, but is no task until a person confirms it.

It is kept as a note in its turn's log, and its id holds the digest of its text. So confirming an
id can only ever create the text that was shown under it.
"""

import asyncio
import os
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from wakeful.config.home import Home
from wakeful.delivery.routes import Routes
from wakeful.domain import lifecycle
from wakeful.domain.choices import Origin
from wakeful.domain.ids import digest
from wakeful.domain.session import with_defaults
from wakeful.domain.slots import upcoming
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import Instant, MessageText, Model
from wakeful.errors import WakefulError, as_message, msg
from wakeful.ledger.tables.logs import StoredEntry
from wakeful.ledger.transaction import Reader
from wakeful.operations.callers import origin
from wakeful.operations.declare import Call
from wakeful.operations.tasks.authoring import AddTask, Authoring, Specs, TaskOfRecord
from wakeful.operations.tasks.receipt import TaskReply, TaskWarnings
from wakeful.operations.tasks.views import (
    Deployment,
    Destination,
    Surroundings,
    describe_deployment,
    describe_destination,
)
from wakeful.runtimes.registry import Runtimes

if TYPE_CHECKING:
    from wakeful.taskfiles.reading import TaskFile

MOST_ENTRIES = 10_000
_NO_PATH = "draft"  # Stands for the path in a refusal, since a candidate is in no file.
_NOTE = re.compile(r"A candidate\. To create it: wakeful task confirm (\S+)\n(.*)", re.DOTALL)


class Candidate(Model):
    id: str | None
    """What `task confirm` takes. None for a text that the caller gave."""
    text: str
    fields: dict[str, Any]
    """As the input of `task add`."""
    schedule: str
    next_executions: list[Instant]
    deployment: Deployment
    delivery: Destination
    warnings: list[MessageText]


def candidate_id(run_id: str, text: str) -> str:
    return f"{run_id.replace('run_', 'cand_')}_{digest(text)}"


def task_id_of(candidate_id: str) -> str:
    """A fixed id, so that the ledger can hold only one task for a candidate."""
    return f"task_{digest(candidate_id)[:12]}"


def note_of(run_id: str, text: str) -> str:
    return f"A candidate. To create it: wakeful task confirm {candidate_id(run_id, text)}\n{text}"


def id_in(note: str) -> str | None:
    return found[1] if (found := _NOTE.match(note)) else None


def texts_in(log: list[StoredEntry]) -> dict[str, str]:
    """A turn's candidates, by id."""
    notes = ((it.run_id or "", _NOTE.match(it.text)) for it in log if it.role == "note")
    return {candidate_id(run_id, note[2]): note[2] for run_id, note in notes if note}


def find_text(tx: Reader, id: str) -> tuple[str, str]:
    """The candidate's text, and its session's id."""
    log = tx.logs.after(id.replace("cand_", "run_").rpartition("_")[0], 0, MOST_ENTRIES)
    if text := texts_in(log).get(id):
        return text, log[0].session_id or ""
    message = msg("No candidate has the id {id!r}. `wakeful session get` shows a session's.", id=id)
    raise WakefulError("candidate_not_found", message)


@dataclass
class Candidates:
    """Checks candidates, describes them, and creates their tasks."""

    home: Home
    routes: Routes
    runtimes: Runtimes
    specs: Specs
    warnings: TaskWarnings
    authoring: Authoring

    def __post_init__(self) -> None:
        self._confirming: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def check(self, call: Call, given: AddTask) -> Task:
        """The task that `task add` would make. Nothing is stored."""
        now = call.now().replace(microsecond=0)  # Its times are for people to read.
        task = await call.read(lambda tx: self.specs.new_task(call, tx, given, now))
        await self.specs.vet(TaskSpec(name=given.name), task.spec)
        return task

    def text_of(self, task: Task, *, enabled: bool = True) -> str:
        from wakeful.taskfiles.writing import write_task_file

        folder = "" if self._has_managed_workspace(task) else task.spec.workspace
        return write_task_file(task.spec.model_copy(update={"workspace": folder}), enabled=enabled)

    async def normalise(self, call: Call, text: str, caller: Origin | None) -> str:
        """Check a person's own text, and write out its relative times, paths and defaults."""
        file = _parse(text, caller)
        try:
            task = await self.check(call, AddTask(**file.fields, origin=caller))
        except WakefulError as error:
            raise file.located(error) from None
        return self.text_of(task, enabled=file.choices.enabled)

    async def describe(
        self, call: Call, text: str, caller: Origin | None, id: str | None
    ) -> Candidate:
        given, enabled = _read_normalised(text, caller)
        task = await self.check(call, given)
        given.prompt = task.spec.prompt  # Without the blank lines round a file's body.
        lifecycle.enable(task, now := task.created_at)
        around, namesakes, agent = await call.read(
            lambda tx: (
                Surroundings.read(tx, [task], now),
                tx.tasks.named(task.spec.name),
                tx.agents.get(task.agent_id),
            )
        )
        if self._has_managed_workspace(task):  # That folder is made only with the task.
            task.spec.workspace = await origin.empty_workspace(self.home)
        warnings = await self.warnings.about(task, around, is_new=True)
        if namesakes:
            warnings.append(
                msg("The task {id} has the same name. This would add another.", id=namesakes[0].id)
            )
        if not enabled:
            warnings.append(msg("It will not be enabled until `wakeful task run`."))
        return Candidate(
            id=id,
            text=text,
            fields=given.model_dump(mode="json", exclude_none=True, exclude={"origin"}),
            schedule=task.schedule.describe(),
            next_executions=upcoming(task, around.pauses, 3) if enabled else [],
            deployment=describe_deployment(with_defaults(task.spec, agent), self.runtimes),
            delivery=describe_destination(task.spec, self.routes),
            warnings=warnings,
        )

    async def describe_all(
        self, call: Call, log: list[StoredEntry], caller: Origin | None
    ) -> list[Candidate]:
        return [await self.describe(call, text, caller, id) for id, text in texts_in(log).items()]

    async def confirm(self, call: Call, id: str, caller: Origin | None) -> TaskReply:
        """Create the candidate's task once, however many callers confirm it."""
        task_id, receipts = task_id_of(id), self.authoring.receipts
        async with self._confirming.setdefault(id, asyncio.Lock()):
            if task := await call.read(lambda tx: tx.tasks.get(task_id)):
                reply = await receipts.reply("add", task, changed=False)
                reply.webhook = receipts.webhook(task) if task.spec.on_webhook else None
                return reply
            text, session_id = await call.read(lambda tx: find_text(tx, id))
            return await self.create(call, text, session_id, caller, task_id)

    async def create(
        self,
        call: Call,
        text: str,
        session_id: str | None,
        caller: Origin | None,
        id: str | None = None,
    ) -> TaskReply:
        """Create the task, linked to the record that its session started from, if any."""
        given, enable = _read_normalised(text, caller)
        session = await call.read(lambda tx: tx.sessions.get(session_id or ""))
        record_id = session.settings.record_id if session else None
        linked = TaskOfRecord.model_construct(None, record_id=record_id, **dict(given))
        name = "add" if enable else "create-direct"
        return await self.authoring.create(call, linked, name, enable=enable, id=id)

    def _has_managed_workspace(self, task: Task) -> bool:
        return task.spec.workspace == origin.managed_workspace(self.home, task.id)


def _read_normalised(text: str, caller: Origin | None) -> tuple[AddTask, bool]:
    """A candidate as the input of `task add`, and whether it is to be enabled."""
    # A candidate that names no workspace gets a new one, not the caller's folder.
    caller = caller and caller.model_copy(update={"folder": None})
    file = _parse(text, caller)
    return AddTask(**file.fields, origin=caller), file.choices.enabled


def _parse(text: str, caller: Origin | None) -> "TaskFile":
    from wakeful.taskfiles.reading import read_task_file

    # Relative paths start at the file's folder.
    path = os.path.join((caller and caller.folder) or "", _NO_PATH)
    try:
        file = read_task_file(text, path)
    except WakefulError as error:
        message = msg(as_message(error.message).template, **error.params | {"path": _NO_PATH})
        raise WakefulError(error.code, message) from None
    if file.choices.outsider or file.choices.confined:
        raise WakefulError(
            "option_conflict",
            "A draft is your own, so leave out outsider and confined, or use `wakeful apply`.",
        )
    return replace(file, path=_NO_PATH)

"""A candidate: a task file that is valid and ready, but is no task until a person confirms it.

It is kept as a note in its turn's log, and its id holds the digest of its text. So confirming an
id can only ever create the text that was shown under it.
"""

import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from wakeful.domain import lifecycle
from wakeful.domain.agent import with_defaults
from wakeful.domain.choices import Origin
from wakeful.domain.ids import digest
from wakeful.domain.slots import upcoming
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import Instant, Model
from wakeful.errors import WakefulError, msg
from wakeful.ledger.tables.logs import StoredEntry
from wakeful.ledger.transaction import Reader
from wakeful.operations.callers import origin
from wakeful.operations.declare import DECLARED, Call
from wakeful.operations.tasks.authoring import AddTask, new_task
from wakeful.operations.tasks.deployment import Deployment, Destination, deployment, destination
from wakeful.operations.tasks.receipt import warnings_about
from wakeful.operations.tasks.specs import vet
from wakeful.operations.tasks.views import Surroundings

if TYPE_CHECKING:
    from wakeful.taskfiles.reading import TaskFile

MOST_ENTRIES = 10_000
_NOTE = re.compile(r"A candidate\. To create it: wakeful task confirm (\S+)\n(.*)", re.DOTALL)


class Candidate(Model):
    id: str | None
    """What `task confirm` takes. None for a text that the caller gave."""
    text: str
    fields: dict[str, Any]
    """The same as the input of `task add`."""
    schedule: str
    next_executions: list[Instant]
    deployment: Deployment
    delivery: Destination
    warnings: list[str]


def candidate_id(run_id: str, text: str) -> str:
    return f"{run_id.replace('run_', 'cand_')}_{digest(text)}"


def task_id_of(candidate_id: str) -> str:
    """So the ledger itself holds one task for a candidate, whoever confirms it and however."""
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


def as_input(fields: dict[str, Any], caller: Origin | None) -> AddTask:
    add = next(it for it in DECLARED if it.input is AddTask)
    given = add.validate(fields | {"origin": caller})
    assert isinstance(given, AddTask)
    return given


def read_text(text: str, caller: Origin | None) -> tuple[AddTask, bool]:
    """A task file as the input of `task add`, and whether it is to be enabled."""
    file = _parse(text, caller)
    return AddTask(**file.fields, origin=caller), file.choices.enabled


async def spell_out(call: Call, text: str, caller: Origin | None) -> str:
    """A person's own text, checked and made to mean the same later and from another folder."""
    file = _parse(text, caller)
    try:
        task = await rehearse(call, AddTask(**file.fields, origin=caller))
    except WakefulError as error:
        raise file.located(error) from None
    return text_of(call, task, enabled=file.choices.enabled)


async def rehearse(call: Call, given: AddTask) -> Task:
    """The task that `task add` would make. Nothing is stored."""
    now = call.engine.clock.now().replace(microsecond=0)  # Its times are for people to read.
    task = await call.engine.ledger.read(lambda tx: new_task(call, tx, given, now))
    await vet(call, TaskSpec(name=given.name), task.spec)
    return task


def text_of(call: Call, task: Task, *, enabled: bool = True) -> str:
    from wakeful.taskfiles.writing import write_task_file

    folder = "" if _has_own_folder(call, task) else task.spec.workspace
    return write_task_file(task.spec.model_copy(update={"workspace": folder}), enabled=enabled)


async def present(call: Call, text: str, caller: Origin | None, id: str | None) -> Candidate:
    engine, (given, enabled) = call.engine, read_text(text, caller)
    task = await rehearse(call, given)
    given.prompt = task.spec.prompt  # Without the blank lines round a file's body.
    lifecycle.enable(task, now := task.created_at)
    around, twins, agent = await engine.ledger.read(
        lambda tx: (
            Surroundings.read(tx, [task], now),
            tx.tasks.named(task.spec.name),
            tx.agents.get(task.agent_id),
        )
    )
    if _has_own_folder(call, task):  # That is made only with the task.
        task.spec.workspace = await origin.empty_workspace(call)
    warnings = await warnings_about(engine, task, around, is_new=True)
    warnings += [f"The task {it.id} has the same name. This would add another." for it in twins[:1]]
    warnings += ["It will not be enabled until `wakeful task run`."] * (not enabled)
    return Candidate(
        id=id,
        text=text,
        fields=given.model_dump(mode="json", exclude_none=True, exclude={"origin"}),
        schedule=task.schedule.describe(),
        next_executions=upcoming(task, around.pauses, 3) if enabled else [],
        deployment=deployment(engine, with_defaults(task.spec, agent)),
        delivery=destination(engine, task.spec),
        warnings=warnings,
    )


def _parse(text: str, caller: Origin | None) -> "TaskFile":
    from wakeful.taskfiles.reading import read_task_file

    # No such file exists. Its folder is where relative paths start.
    path = os.path.join((caller and caller.folder) or "", "draft")
    try:
        file = read_task_file(text, path)
    except WakefulError as error:
        raise WakefulError(error.code, error.message.replace(path, "draft", 1)) from None
    if file.choices.outsider or file.choices.confined:
        message = msg(
            "A draft is your own, so leave out outsider and confined, or use `wakeful apply`."
        )
        raise WakefulError("option_conflict", message)
    return replace(file, path="draft")


def _has_own_folder(call: Call, task: Task) -> bool:
    return task.spec.workspace == origin.managed_workspace(call, task.id)

"""Seeing what a confined run changed in its workspace, and putting it back."""

import asyncio
from typing import Any, Literal
from weakref import WeakValueDictionary

from wakeful.domain.agent import with_defaults
from wakeful.domain.run import LIVE, Run
from wakeful.domain.spec import BUILTIN, MODELLESS, TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import MessageText, Model, option
from wakeful.engine.lookup import find_run
from wakeful.engine.parts import Parts
from wakeful.engine.preparing.preflight import provision
from wakeful.engine.transitions.start import session_spec
from wakeful.errors import WakefulError, msg
from wakeful.ledger.transaction import Reader
from wakeful.operations.declare import Call, Paged, operation
from wakeful.operations.tasks.runs import NamedRun
from wakeful.sandbox.changes.journal import UNDO, Journal, busy
from wakeful.sandbox.changes.store import Store
from wakeful.sandbox.policy import is_within

_NO_RECORD = ("run_not_found", "run_live", "not_recorded", "copies_expired")
_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class ReadDiff(Paged, NamedRun):
    path: str | None = option(
        "Only this file or folder, from the workspace.", "PATH", min_length=1, max_length=10_000
    )


class FileChange(Model):
    path: str
    """From the workspace."""
    change: Literal["added", "changed", "removed"]
    diff: str
    """A unified diff of text, and plain words for anything else."""


class FileNote(Model):
    path: str
    reason: str
    message: str


class Diff(Model):
    run_id: str
    items: list[FileChange]
    next_cursor: str | None
    total: int
    undone: bool
    left: list[FileNote]
    """What the last undo or redo left alone."""
    not_kept: list[FileNote]
    """The first of what has no copy, with what the run changed first."""
    warnings: list[MessageText]


class Restored(Model):
    run_id: str
    undone: bool
    restored: list[str]
    restored_count: int
    left: list[FileNote]
    left_count: int
    """The two lists hold the first 200."""
    warnings: list[MessageText]


@operation("run diff", "wakeful run diff run_5c1e0a7b93d4", reads=True, fails=_NO_RECORD, slow=True)
async def diff(call: Call, given: ReadDiff) -> Diff:
    """Show what a confined run changed in its workspace and its --allow-write paths."""
    subject, start = await _Subject.find(call, given.id), given.cursor or 0
    found = await subject.ask("diff", path=given.path, start=start, limit=given.limit)
    if found is None:
        if await asyncio.to_thread(subject.may_have_written):
            raise await asyncio.to_thread(subject.why_no_record)
        found = {"items": [], "total": 0, "state": "done", "not_kept": [], "left": []}
    end = start + len(found["items"])
    return Diff(
        run_id=subject.run.id,
        items=found["items"],
        next_cursor=str(end) if end < found["total"] else None,
        total=found["total"],
        undone=found["state"] in ("undone", "redoing"),
        left=found["left"],
        not_kept=found["not_kept"],
        warnings=_warnings(found),
    )


@operation(
    "run undo",
    "wakeful run undo run_5c1e0a7b93d4",
    fails=(*_NO_RECORD, "nothing_to_undo", "workspace_busy"),
    slow=True,
)
async def undo(call: Call, given: NamedRun) -> Restored:
    """Put back the files that a confined run changed, as they were before it.

    What has been changed since is left alone and named. To repeat it changes nothing more;
    `run redo` takes it back.
    """
    return await _restore(call, given.id, undoes=True)


@operation(
    "run redo",
    "wakeful run redo run_5c1e0a7b93d4",
    fails=(*_NO_RECORD, "nothing_to_undo", "not_undone", "workspace_busy"),
    slow=True,
)
async def redo(call: Call, given: NamedRun) -> Restored:
    """Take back a `run undo`: put the files as the run left them. Nothing is executed."""
    return await _restore(call, given.id, undoes=False)


async def _restore(call: Call, run_id: str, *, undoes: bool) -> Restored:
    subject, parts = await _Subject.find(call, run_id), call.engine.parts
    async with _turns.setdefault(parts.home.folder, asyncio.Lock()):
        done = await _restore_in_span(call, subject, side=int(not undoes))
    if done is None:
        if await asyncio.to_thread(subject.may_have_written):
            raise await asyncio.to_thread(subject.why_no_record)
        raise WakefulError("nothing_to_undo", "The run ran no command and wrote no file.")
    unseen = [f"{it['path']} may not be as it was. {it['message']}" for it in done["not_kept"][:5]]
    lists = {it: done[it] for it in ("restored", "restored_count", "left", "left_count")}
    return Restored(
        run_id=subject.run.id, undone=undoes, warnings=[*_warnings(done), *unseen], **lists
    )


async def _restore_in_span(call: Call, subject: "_Subject", side: int) -> Any:
    """It writes as a run does, so a file is held for approval unless it is known to be safe."""
    parts, run_id = call.engine.parts, subject.run.id
    if not (subject.has_record and (roots := await parts.copies.ask("roots", run_id=run_id))):
        return None
    for other_id, live in call.engine.dispatcher.runs.items():
        spec = live.started.spec
        if spec.mode == "full" and spec.needs_workspace and is_within(spec.workspace, *roots):
            raise busy(other_id)
    await parts.cluster.learn_of_writes()
    journal, span = Journal(parts.home), run_id + UNDO
    await asyncio.to_thread(journal.close_ended)
    journal.begin(span, roots)
    try:
        await parts.cluster.tell_of_writing(span, roots)
        return await subject.ask("restore", side=side, span=span)
    finally:
        await asyncio.to_thread(journal.end, span)


def _warnings(found: dict[str, Any]) -> list[str]:
    warnings: list[str] = []
    if others := found.get("overlapping"):
        names = ", ".join(dict.fromkeys(it.partition(".")[0] for it in others))
        warnings.append(
            msg("{names} could write there at the same time. Those changes count too.", names=names)
        )
    if found.get("is_late"):
        warnings.append(
            msg("A crash or a full disk delayed the record. Changes until then count as the run's.")
        )
    if found.get("state") in ("undoing", "redoing"):
        warnings.append(msg("An undo or a redo was cut off. Repeat it to finish it."))
    return warnings


class _Subject:
    """A run that is over, with the settings that its task or session has now."""

    def __init__(self, parts: Parts, run: Run, spec: TaskSpec | None, task: Task | None) -> None:
        self._parts, self.run, self._spec, self._task = parts, run, spec, task
        self.has_record = False

    @classmethod
    async def find(cls, call: Call, run_id: str) -> "_Subject":
        parts = call.engine.parts

        def read(tx: Reader) -> _Subject:
            run = find_run(tx, run_id)
            if task := tx.tasks.get(run.task_id or ""):
                agent = tx.agents.get(task.agent_id) if task.spec.prompt else None
                return cls(parts, run, with_defaults(task.spec, agent), task)
            session = tx.sessions.get(run.session_id or "")
            return cls(parts, run, session_spec(tx, session) if session else None, None)

        subject = await parts.ledger.read(read)
        if (run := subject.run).status in LIVE:
            raise WakefulError(
                "run_live",
                "The run is {status}. Wait, or end it: `wakeful run cancel {id}`.",
                status=run.status,
                id=run.id,
            )
        store = Store(parts.home)
        if await asyncio.to_thread(store.has, "started", run.id):  # As after a full disk.
            await parts.copies.ask("end", run_id=run.id, ended_at=None)
        subject.has_record = await asyncio.to_thread(store.has, "records", run.id)
        return subject

    async def ask(self, method: str, **params: object) -> Any:
        """None if there is no record."""
        if not self.has_record:
            return None
        hidden = await asyncio.to_thread(self._secrets)
        return await self._parts.copies.ask(method, run_id=self.run.id, hidden=hidden, **params)

    def may_have_written(self) -> bool:
        """Wakeful 0.1.0 did not store `acted`, and its external agents were unconfined."""
        run, can_write = self.run, self._spec is not None and self._spec.mode != "read-only"
        if run.acted or run.started_at is None:
            return run.acted
        return (
            self._is_unconfined
            or (can_write and run.runtime not in (BUILTIN, *MODELLESS))
            or Journal(self._parts.home).is_from_before_records(run.id)
        )

    def why_no_record(self) -> WakefulError:
        parts, run, settings = self._parts, self.run, self._parts.settings.get()
        if self._is_unconfined:
            why = "Only a confined run's are, and a script or --permission-mode full is unconfined."
        elif run.worktree or (self._spec and self._spec.worktree and not self._spec.allow_write):
            why = "It had a --worktree, so your checkout is as it was. Git shows what it did there."
        elif parts.cluster.is_fleet and run.host not in (None, parts.name):
            why = f"Or they are, but on the host {run.host}, which does not answer."
        elif not settings.undo_store_mb:
            why = "The setting undo_store_mb is 0."
        elif run.started_at and run.started_at.timestamp() <= Store(parts.home).expired_until:
            return WakefulError(
                "copies_expired",
                "Any copies from this run have expired. The settings keep_undo_for and "
                "undo_store_mb say how long they last.",
            )
        else:
            why = (
                "It ran no confined command and wrote no file, or it is from before an upgrade or "
                "a restore."
            )
        return WakefulError("not_recorded", "This run's changes are not recorded. {why}", why=why)

    @property
    def _is_unconfined(self) -> bool:
        return self._spec is not None and self._spec.mode == "full" and self._spec.needs_workspace

    def _secrets(self) -> list[str]:
        parts = self._parts
        hidden = provision(self._spec, self._task, parts).hidden if self._spec else []
        return [*hidden, *parts.secrets.every_value()]

"""Storing a run's log and usage while it works."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import groupby

from wakeful.config.masking import Masker
from wakeful.domain import lifecycle
from wakeful.domain.run import Entry, Role, Run, RunStatus, Session, Usage
from wakeful.domain.task import Task
from wakeful.domain.types import new_id
from wakeful.engine.claim import editing
from wakeful.engine.parts import Parts
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Books

log = logging.getLogger(__name__)


class RunRecorder:
    """Keeps one write in flight; whatever arrives meanwhile shares the next."""

    def __init__(self, parts: Parts, run: Run, task: Task) -> None:
        self._parts = parts
        self._ledger = parts.ledger
        self._clock = parts.clock
        self._task = task
        self.run = run
        self.mask = Masker(())
        self._session: Session | None = None
        self._entries: list[Entry] = []
        self._behind = False
        self._flushing: asyncio.Task[None] | None = None

    def open_session(self) -> None:
        title = f"Schedule: {self._task.spec.name}"
        self._session = Session(session_id=new_id("ses"), title=title, created_at=self._clock.now())
        self.run.session_id = self._session.session_id
        self._flush()

    def keep_history(self, history: str) -> None:
        self._flush()

    def log(self, role: Role, text: str) -> Awaitable[object]:
        self._entries.append(Entry(at=self._clock.now(), role=role, text=self.mask(text)))
        return asyncio.shield(self._flush())

    def spend(self, model: str, usage: Usage) -> None:
        self.run.model, self.run.usage = model, usage
        self._flush()

    async def exit_task(self, reason: str) -> None:
        def end(books: Books) -> None:
            if task := books.tasks.get(self._task.id):
                with editing(books, task, self._parts):
                    lifecycle.exit_from_run(task, self.mask(reason))

        await self._ledger.write(end)

    async def ask_person(self, question: str, options: list[str]) -> int | None:
        return None

    async def rest(self) -> Callable[[Books], None]:
        """Whatever is not stored yet, as a write for the settlement to include."""
        self._behind = False
        if self._flushing:
            await self._flushing
        return self._unstored()

    def _flush(self) -> asyncio.Task[None]:
        self._behind = True
        if self._flushing is None or self._flushing.done():
            self._flushing = asyncio.create_task(self._write())
        return self._flushing

    async def _write(self) -> None:
        while self._behind:
            self._behind = False
            session, taken = self._session, len(self._entries)
            try:
                await self._ledger.write(self._unstored())
            except LedgerFault as fault:  # All is kept for the next write.
                log.error("Run %s cannot store its log: %s", self.run.id, fault.message)
                return
            del self._entries[:taken]
            if session:
                self._session = None

    def _unstored(self) -> Callable[[Books], None]:
        run, session, entries = replace(self.run), self._session, _joined(self._entries)

        def store(books: Books) -> None:
            if books.runs.save(run, was=RunStatus.RUNNING):
                if session:
                    books.logs.open_session(session, run.task_id)
                books.logs.append(run.id, entries)

        return store


def _joined(entries: list[Entry]) -> list[Entry]:
    """A chatty script's pieces become one entry. Messages stay apart."""
    joined = []
    for role, group in groupby(entries, lambda entry: entry.role):
        pieces = list(group)
        if role in ("stdout", "stderr"):
            pieces = [Entry(at=pieces[0].at, role=role, text="".join(p.text for p in pieces))]
        joined += pieces
    return joined

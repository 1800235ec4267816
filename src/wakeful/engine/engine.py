"""The engine's life, and the verbs by which callers change tasks and runs."""

import asyncio
import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from wakeful.domain import lifecycle
from wakeful.domain.run import LIVE, Cause, Outcome, Run, RunStatus
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.claim import editing
from wakeful.engine.dispatcher import Dispatcher
from wakeful.engine.lookup import find_run, find_task
from wakeful.engine.parts import Parts
from wakeful.engine.settle import recover, settle
from wakeful.errors import WakefulError
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Books

log = logging.getLogger(__name__)
T = TypeVar("T")

Rule = Callable[[Task, datetime], None]

CANCELLED = Outcome.of(RunStatus.CANCELLED, "cancelled", "The run was cancelled by hand.")
_STOPPED = Outcome.of(RunStatus.CANCELLED, "task_stopped", "The task was stopped.")


@dataclass(frozen=True)
class Changed:
    task: Task
    changed: bool


class Engine:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.clock = parts.clock
        self.ledger = parts.ledger
        self.started_at = parts.clock.now()
        self.dispatcher = Dispatcher(parts)
        self.runner = self.dispatcher.runner
        self._dispatching: asyncio.Task[None] | None = None

    async def recover(self) -> None:
        if count := await self.ledger.write(lambda books: recover(books, self.clock)):
            log.warning("Marked %d run(s) of the last host as interrupted", count)

    async def start(self) -> None:
        await self.recover()
        await self.dispatcher.dispatch()
        self._dispatching = asyncio.create_task(self.dispatcher.run())

    async def drain(self) -> None:
        """Start nothing more, and return when the live runs have finished."""
        self.dispatcher.stop()
        if self._dispatching:
            await asyncio.shield(self._dispatching)
        await self.runner.finished()

    async def close(self) -> None:
        """Interrupt whatever still runs."""
        self.dispatcher.stop()
        if self._dispatching:
            await self._dispatching
        await self.runner.close()
        self.ledger.dismiss_watchers()
        for runtime in self.parts.runtimes.values():
            await runtime.close()
        with suppress(LedgerFault):
            await self.ledger.write(self.dispatcher.mark_awake)

    async def write(self, work: Callable[[Books], T]) -> T:
        """A write that may give the dispatcher something to do."""
        try:
            return await self.ledger.write(work)
        finally:
            self.dispatcher.wake()

    async def create(self, task: Task, *, enable: bool) -> Task:
        def add(books: Books) -> Task:
            added = copy(task)
            if enable:
                lifecycle.enable(added, added.created_at)
            books.tasks.add(added)
            books.tasks.note_change(added, added.created_at)
            return added

        return await self.write(add)

    async def change(self, reference: str, rule: Rule) -> Changed:
        return await self.write(lambda books: self._apply(books, reference, rule))

    async def halt(self, reference: str, rule: Rule) -> Changed:
        """Change a task, and end its live runs."""

        def apply(books: Books) -> tuple[Changed, list[Run]]:
            done = self._apply(books, reference, rule)
            return done, books.runs.live(done.task.id)

        done, live = await self.write(apply)
        await self.end_runs([run.id for run in live], _STOPPED)
        return Changed(done.task, done.changed or bool(live))

    async def delete(self, reference: str) -> Task:
        task = (await self.halt(reference, lifecycle.archive)).task
        await self.write(lambda books: books.tasks.delete(task.id))
        output = self.parts.home.path("output", task.id)
        await asyncio.to_thread(shutil.rmtree, output, ignore_errors=True)
        return task

    async def run_now(self, reference: str) -> Run:
        return await self.write(lambda books: self._queue(books, find_task(books, reference), None))

    async def retry(self, run_id: str) -> Run:
        def again(books: Books) -> Run:
            run = find_run(books, run_id)
            return self._queue(books, find_task(books, run.task_id), run)

        return await self.write(again)

    async def end_runs(self, run_ids: list[str], outcome: Outcome) -> None:
        def cancel_queued(books: Books) -> list[str]:
            runs = [run for run in map(books.runs.get, run_ids) if run and run.status in LIVE]
            for run in runs:
                if run.status is RunStatus.QUEUED:
                    settle(books, self.clock, run, outcome)
            return [run.id for run in runs if run.status is RunStatus.RUNNING]

        # A run that found its model offline may go back to the queue just as it is halted.
        while run_ids and (running := await self.write(cancel_queued)):
            if self.runner.live.keys().isdisjoint(running):
                break
            await self.runner.halt(running, outcome)

    def _apply(self, books: Books, reference: str, rule: Rule) -> Changed:
        task = find_task(books, reference)
        with editing(books, task, self.clock) as now:
            before = (task.status, task.spec)
            rule(task, now)
        return Changed(task, (task.status, task.spec) != before)

    def _queue(self, books: Books, task: Task, earlier: Run | None) -> Run:
        lifecycle.require_readable(task)
        if task.status is TaskStatus.ARCHIVED:
            raise WakefulError(
                "task_state_invalid",
                f"The task is archived. Bring it back with `wakeful task rerun {task.id}`.",
            )
        if live := books.runs.live(task.id):
            raise WakefulError(
                "overlap",
                f"The task's run {live[0].id} is still {live[0].status}, and a task never "
                f"overlaps itself. Wait, or use `wakeful run cancel {live[0].id}`.",
            )
        run = Run(
            task_id=task.id,
            cause=Cause.RETRY if earlier else Cause.MANUAL,
            status=RunStatus.QUEUED,
            scheduled_at=earlier.scheduled_at if earlier else self.clock.now(),
            covers_from=earlier.covers_from if earlier else None,
            retry_of=earlier.id if earlier else None,
            runtime=task.spec.runtime,
        )
        books.runs.add(run)
        return run

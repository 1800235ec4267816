"""Making many tasks at once: each is checked as `task add` checks it, and all or none are stored.

Only an owner or a token makes tasks in bulk, never a run.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TypeVar

from wakeful.domain import lifecycle
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import in_batches
from wakeful.engine.commands import Commands
from wakeful.engine.transitions.edit import record_import
from wakeful.errors import WakefulError
from wakeful.ledger.tables.task_batches import Provenance, TaskRows
from wakeful.ledger.transaction import Reader
from wakeful.operations.declare import Call
from wakeful.operations.tasks.authoring import AddTask, Specs

T = TypeVar("T")
R = TypeVar("R")

_AT_A_TIME = 200  # The ledger has two readers, and others must get their turn.


@dataclass
class Batches:
    specs: Specs
    commands: Commands

    async def check_all(self, call: Call, inputs: Iterable[AddTask]) -> list[Task | WakefulError]:
        if call.run is not None:
            raise WakefulError("forbidden", "A run makes tasks one at a time, with `task add`.")
        now, blank = call.now(), TaskSpec(name="")
        checked = await try_each(call, inputs, partial(self.specs.new_task, call, now=now))
        return [
            (await self.refusal_of(blank, it.spec) or it) if isinstance(it, Task) else it
            for it in checked
        ]

    async def store_all(
        self, call: Call, source: str, tasks: Sequence[tuple[Task, bool]], added: list[Provenance]
    ) -> None:
        """Store new tasks, each with whether to enable it, and where they came from."""
        now = call.now()
        new = await asyncio.to_thread(
            lambda: [(it, self.rows_of(it, now, enable=enable)) for it, enable in tasks]
        )
        await self.commands.store_batch(new, [], lambda tx: record_import(tx, source, added))

    async def refusal_of(self, old: TaskSpec, spec: TaskSpec) -> WakefulError | None:
        await asyncio.sleep(0)  # `vet` seldom waits, and thousands in a row would hold the loop.
        try:
            await self.specs.vet(old, spec)
        except WakefulError as error:
            return error
        return None

    def rows_of(self, task: Task, now: datetime, *, enable: bool) -> TaskRows:
        """Prepare a new task for storing. Intervals count from `now`, however long checks took."""
        task.created_at = task.updated_at = now
        lifecycle.equip(task)
        if enable:
            lifecycle.enable(task, now)
        self.specs.make_managed_workspace(task)
        return TaskRows.of(task, now)


async def try_each(
    call: Call, items: Iterable[T], work: Callable[[Reader, T], R]
) -> list[R | WakefulError]:
    """For each item, the result of `work` or the error that it raised. Runs in ledger reads."""

    def some(part: list[T], tx: Reader) -> list[R | WakefulError]:
        results: list[R | WakefulError] = []
        for item in part:
            try:
                results.append(work(tx, item))
            except WakefulError as error:
                # A copy, since thousands of tracebacks would keep their frames in memory.
                results.append(WakefulError(error.code, error.message, field=error.field))
        return results

    parts = in_batches(items, _AT_A_TIME)
    return [it for part in parts for it in await call.read(partial(some, part))]

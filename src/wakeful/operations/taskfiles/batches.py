"""Making many tasks at once: each is checked as `task add` checks it, and all or none are stored.

Only an owner or a token makes tasks in bulk, never a run.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from wakeful.domain import lifecycle
from wakeful.domain.batches import in_batches
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.engine.claiming.batch_edit import changed_meanwhile, commit_batch
from wakeful.errors import WakefulError
from wakeful.ledger.tables.sources import Provenance
from wakeful.ledger.tables.task_batches import TaskRows
from wakeful.ledger.transaction import Transaction
from wakeful.operations.declare import Call
from wakeful.operations.tasks.authoring import AddTask, CreateTask, make_managed_workspace, new_task
from wakeful.operations.tasks.specs import vet

T = TypeVar("T")
R = TypeVar("R")

_AT_A_TIME = 200  # The ledger has two readers, and others must get their turn.


@dataclass(frozen=True)
class Wanted:
    key: str
    """What its source calls it. No two may be the same."""
    given: AddTask | CreateTask
    enable: bool
    memo: dict[str, Any] = field(default_factory=dict)


async def check_all(call: Call, wanted: Sequence[Wanted]) -> list[Task | WakefulError]:
    if call.run is not None:
        raise WakefulError("forbidden", "A run makes tasks one at a time, with `task add`.")
    now = call.engine.clock.now()
    checked = await each(call, wanted, lambda tx, it: new_task(call, tx, it.given, now))
    blank = TaskSpec(name="")
    return [
        (await refusal_of(call, blank, it.spec) or it) if isinstance(it, Task) else it
        for it in checked
    ]


async def store_all(call: Call, source: str, checked: Sequence[tuple[Wanted, Task]]) -> list[Task]:
    now = call.engine.clock.now()
    new = await asyncio.to_thread(
        lambda: [(task, ready(call, task, now, enable=it.enable)) for it, task in checked]
    )
    provenances = [Provenance(source, it.key, task.id, it.memo) for it, task in checked]

    def record(tx: Transaction) -> None:
        if tx.sources.of(source, (it.key for it in provenances)):
            raise changed_meanwhile()
        tx.sources.add(provenances)

    await commit_batch(call.engine, new, [], record)
    return [task for _, task in checked]


async def each(
    call: Call, items: Iterable[T], work: Callable[[Transaction, T], R]
) -> list[R | WakefulError]:
    """What `work` makes of each item, or its refusal, worked out off the event loop."""

    def some(part: list[T], tx: Transaction) -> list[R | WakefulError]:
        results: list[R | WakefulError] = []
        for item in part:
            try:
                results.append(work(tx, item))
            except WakefulError as error:
                results.append(WakefulError(error.code, error.message))  # Without its frames.
        return results

    parts = in_batches(items, _AT_A_TIME)
    return [it for part in parts for it in await call.engine.ledger.read(partial(some, part))]


async def refusal_of(call: Call, old: TaskSpec, spec: TaskSpec) -> WakefulError | None:
    await asyncio.sleep(0)  # `vet` seldom waits, and thousands in a row would hold the loop.
    try:
        await vet(call, old, spec)
    except WakefulError as error:
        return error
    return None


def ready(call: Call, task: Task, now: datetime, *, enable: bool) -> TaskRows:
    """Arm a new task. Its intervals count from `now`, however long the checks took."""
    task.created_at = task.updated_at = now
    lifecycle.equip(task)
    if enable:
        lifecycle.enable(task, now)
    make_managed_workspace(call, task)
    return TaskRows.of(task, now)

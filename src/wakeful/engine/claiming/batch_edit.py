"""Adding and changing many tasks in one transaction, which runs that fall due must wait for.

So each change is worked out beforehand. The transaction takes that result for a task that is idle
and has not moved since, and sends only the others through the engine's own edit.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from wakeful.domain import lifecycle
from wakeful.domain.batches import in_batches
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.engine import Engine, Rule
from wakeful.errors import WakefulError, msg
from wakeful.ledger.tables.task_batches import Seen, TaskRows, spec_digest
from wakeful.ledger.transaction import Transaction

_HALTED = (TaskStatus.STOPPED, TaskStatus.ARCHIVED)


@dataclass(slots=True)
class Edit:
    """It keeps little of the task as it was, since a batch may hold 100,000."""

    rule: Rule
    after: Task
    rows: TaskRows
    stamp: int
    old_spec: str
    """Its digest."""
    old_slot: datetime | None
    is_plain: bool
    """Whether the task has no check, event or alert for the engine to see to."""

    @classmethod
    def of(cls, seen: Seen, rule: Rule, now: datetime) -> Self:
        """Raises what the rule refuses."""
        task, after = seen.task, copy(seen.task)
        after.state, after.updated_at = after.state.model_copy(deep=True), now
        rule(after, now)
        lifecycle.end_if_due(after, now)
        has_events = task.spec.has_events or after.spec.has_events
        is_plain = not (has_events or task.check_slot or task.status is TaskStatus.BLOCKED)
        rows, old_spec = TaskRows.of(after, now), spec_digest(task.spec)
        return cls(rule, after, rows, seen.stamp, old_spec, task.next_slot, is_plain)

    def still_holds(self, stamp: int | None, now: datetime) -> bool:
        is_due = self.old_slot is not None and self.old_slot <= now
        return self.is_plain and stamp == self.stamp and not is_due


async def commit_batch(
    engine: Engine,
    new: Sequence[tuple[Task, TaskRows]],
    edits: Sequence[Edit],
    first: Callable[[Transaction], None],
) -> None:
    """`first` runs in the same transaction, and may refuse it."""

    def store(tx: Transaction) -> list[tuple[Task, Task]]:
        first(tx)
        tx.task_batches.add(rows for _, rows in new)
        ids, now = [it.after.id for it in edits], engine.clock.now()
        stamps = tx.task_batches.stamps(ids)
        live = {run.task_id for part in in_batches(ids) for run in tx.runs.all_live(part)}
        owing = {task_id for part in in_batches(ids) for task_id in tx.events.owed(part)}
        idle, busy = [], []
        for task_id, edit in zip(ids, edits, strict=True):
            has_work = task_id in live or task_id in owing or task_id in engine.checks.live
            if edit.still_holds(stamps.get(task_id), now) and not has_work:
                idle.append(edit.rows)
            else:
                busy.append(_edit_afresh(engine, tx, edit))
        tx.task_batches.replace(idle)
        return busy

    for before, task in await engine.write(store):
        await engine.follow_edit(before, task)
        if task.status in _HALTED and task.status is not before.status:
            await engine.halt(task.id, lambda _task, _now: None)
    for task, _ in new:
        await engine.files.follow(None, task)


def changed_meanwhile() -> WakefulError:
    message = msg("Someone else changed these tasks meanwhile, so nothing was stored. Try again.")
    return WakefulError("changed_meanwhile", message)


def _edit_afresh(engine: Engine, tx: Transaction, edit: Edit) -> tuple[Task, Task]:
    task = tx.tasks.get(edit.after.id)
    if task is None or spec_digest(task.spec) != edit.old_spec:
        raise changed_meanwhile()
    return engine.edit_within(tx, task, edit.rule), task

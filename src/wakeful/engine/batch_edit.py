"""Adding and changing many tasks in one transaction, which runs that fall due must wait for.

So each change is worked out beforehand. The transaction takes that result for a task that is idle
and has not moved since, and sends only the others through `editing`.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from wakeful.domain import lifecycle
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.claim import editing
from wakeful.engine.engine import Engine, Rule
from wakeful.engine.file_events import forget_baseline
from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Books
from wakeful.ledger.sources import in_parts
from wakeful.ledger.task_batches import Seen, TaskRows


@dataclass
class Edit:
    before: Task
    stamp: int
    rule: Rule
    after: Task
    rows: TaskRows

    @classmethod
    def of(cls, seen: Seen, rule: Rule, now: datetime) -> Self:
        """Raises what the rule refuses."""
        after = copy(seen.task)
        after.state, after.updated_at = after.state.model_copy(deep=True), now
        rule(after, now)
        lifecycle.end_if_due(after, now)
        return cls(seen.task, seen.stamp, rule, after, TaskRows.of(after, now))

    @property
    def halts(self) -> bool:
        stands = self.after.status
        return stands in (TaskStatus.STOPPED, TaskStatus.ARCHIVED) and stands != self.before.status


async def commit_batch(
    engine: Engine,
    new: Sequence[tuple[Task, TaskRows]],
    edits: Sequence[Edit],
    first: Callable[[Books], None],
) -> None:
    """`first` runs in the same transaction, and may refuse it."""

    def store(books: Books) -> list[Edit]:
        first(books)
        books.task_batches.add([rows for _, rows in new])
        ids, now = [it.before.id for it in edits], engine.clock.now()
        stamps = books.task_batches.stamps(ids)
        live = {run.task_id for part in in_parts(ids) for run in books.runs.all_live(part)}
        idle, busy = [], []
        for edit in edits:
            task = edit.before
            if stamps.get(task.id) == edit.stamp and task.id not in live and _is_idle(edit, now):
                idle.append(edit.rows)
            else:
                busy.append(edit)
                _edit_afresh(engine, books, edit)
        books.task_batches.replace(idle)
        return busy

    for edit in await engine.write(store):
        if edit.halts:
            await engine.halt(edit.before.id, lambda _task, _now: None)
        elif edit.after.spec.source != edit.before.spec.source:
            await engine.checks.cancel(edit.before.id)
    for edit in edits:
        await engine.files.follow(edit.before, edit.after)
    for task, _ in new:
        await engine.files.follow(None, task)


def changed_meanwhile() -> WakefulError:
    message = "Someone else changed these tasks meanwhile, so nothing was stored. Try again."
    return WakefulError("changed_meanwhile", message)


def _is_idle(edit: Edit, now: datetime) -> bool:
    """Whether it has no slot, check, event or alert for `editing` to see to."""
    task = edit.before
    is_due = task.next_slot is not None and task.next_slot <= now
    has_events = task.spec.has_events or edit.after.spec.has_events
    return not (is_due or has_events or task.check_slot or task.status is TaskStatus.BLOCKED)


def _edit_afresh(engine: Engine, books: Books, edit: Edit) -> None:
    task = books.tasks.get(edit.before.id)
    if task is None or task.spec != edit.before.spec:
        raise changed_meanwhile()
    with editing(books, task, engine.parts) as now:
        before = copy(task)
        edit.rule(task, now)
    forget_baseline(books, before, task)
    edit.after = task

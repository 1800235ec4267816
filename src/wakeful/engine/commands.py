"""What callers can do to tasks and runs: a transition, and then whatever the stages must do."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TypeVar

from wakeful.delivery.routes import Routes
from wakeful.domain.run import Outcome, Run, RunStatus
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.clock import Clock
from wakeful.engine.cluster import Cluster
from wakeful.engine.dispatcher import Dispatcher
from wakeful.engine.lookup import find_run, find_session, find_task
from wakeful.engine.transitions import by_hand, edit, snooze
from wakeful.engine.transitions.edit import Edit, Rule
from wakeful.engine.transitions.settle import cancel_idle
from wakeful.errors import WakefulError, msg
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.tables.task_batches import TaskRows
from wakeful.ledger.transaction import Reader, Transaction

T = TypeVar("T")

STOPPED = Outcome.of(RunStatus.CANCELLED, "task_stopped", msg("The task was stopped."))
_HALTED = (TaskStatus.STOPPED, TaskStatus.ARCHIVED)


@dataclass(frozen=True)
class Changed:
    task: Task
    changed: bool


@dataclass
class Commands:
    ledger: Ledger
    clock: Clock
    routes: Routes
    cluster: Cluster
    dispatcher: Dispatcher

    async def write(self, work: Callable[[Transaction], T]) -> T:
        """A write that may give the dispatcher something to do."""
        try:
            return await self.ledger.write(work)
        finally:
            self.dispatcher.wake()

    async def create(self, task: Task, *, enable: bool) -> Task:
        created = await self.write(lambda tx: edit.create(tx, task, enable=enable))
        await self.dispatcher.follow(None, created)
        return created

    async def change(self, reference: str, rule: Rule) -> Changed:
        return await self.edit(reference, lambda _tx, task, now: rule(task, now))

    async def edit(
        self, reference: str, rule: Callable[[Transaction, Task, datetime], None]
    ) -> Changed:
        """Like `change`, for a rule that must look at more than the task."""

        def apply(tx: Transaction) -> tuple[Task, Task]:
            task = find_task(tx, reference)
            return edit.change(tx, self.clock, self.routes, task, partial(rule, tx)), task

        return await self._follow(*await self.write(apply))

    async def snooze(self, reference: str, until: Callable[[Task], datetime]) -> Changed:
        def apply(tx: Transaction) -> tuple[Task, Task]:
            task = find_task(tx, reference)
            before = copy(task)
            snooze.snooze(tx, self.clock, self.routes, task, until(task))
            return before, task

        return await self._follow(*await self.write(apply))

    async def store_batch(
        self,
        new: Sequence[tuple[Task, TaskRows]],
        edits: Sequence[Edit],
        first: Callable[[Transaction], None],
    ) -> None:
        """Add and change many tasks at once. `first` shares the transaction, and may refuse it."""

        def store(tx: Transaction) -> list[tuple[Task, Task]]:
            first(tx)
            rows, checking = [rows for _, rows in new], self.dispatcher.checking
            return edit.store_batch(tx, self.clock, self.routes, rows, edits, checking)

        for before, task in await self.write(store):
            await self._follow(before, task)
            if task.status in _HALTED and task.status is not before.status:
                await self.halt(task.id, lambda _task, _now: None)
        for task, _ in new:
            await self.dispatcher.follow(None, task)

    async def halt(self, reference: str, rule: Rule) -> Changed:
        """Change a task, and end its check and its live runs."""
        live: list[Run] = []

        def apply(tx: Reader, task: Task, now: datetime) -> None:
            rule(task, now)
            live[:] = tx.runs.live(task.id)

        try:
            done = await self.edit(reference, apply)
        except LedgerFault:
            # The run may be the very thing that is filling the disk.
            await self.halt_here((await self.ledger.read(lambda tx: find_task(tx, reference))).id)
            raise
        await self.dispatcher.cancel_check(done.task.id)
        await self.end_runs([run.id for run in live], STOPPED)
        return Changed(done.task, done.changed or bool(live))

    async def halt_here(self, task_id: str) -> None:
        """End the task's runs on this host, which can be done while the ledger is not writable."""
        here = [it.started.run for it in self.dispatcher.runs.values()]
        await self.dispatcher.halt_runs([it.id for it in here if it.task_id == task_id], STOPPED)

    async def run_now(self, reference: str, *, delivers: bool) -> Run:
        def queue(tx: Transaction) -> Run:
            task = find_task(tx, reference)
            return by_hand.run_now(tx, task, self.clock.now(), delivers=delivers)

        return await self.write(queue)

    async def retry(self, run_id: str) -> Run:
        def queue(tx: Transaction) -> Run:
            earlier = find_run(tx, run_id)
            if earlier.task_id is None:
                raise WakefulError(
                    "run_not_found",
                    "That was a turn. Say it again with `session send {session_id}`.",
                    session_id=earlier.session_id,
                )
            return by_hand.retry(tx, find_task(tx, earlier.task_id), earlier)

        return await self.write(queue)

    async def resume(self, run_id: str) -> Run:
        def queue(tx: Transaction) -> Run:
            run = find_run(tx, run_id)
            if run.task_id:  # Each look-up refuses one that is being deleted.
                find_task(tx, run.task_id)
            elif run.session_id:
                find_session(tx, run.session_id)
            return by_hand.resume(tx, run, self.clock.now())

        return await self.write(queue)

    async def end_runs(self, run_ids: list[str], outcome: Outcome) -> None:
        def cancel(tx: Transaction) -> list[str]:
            return cancel_idle(tx, self.clock, self.routes, run_ids, outcome)

        # Those that wait go first, or one would take the place that the halting frees. And again,
        # since a run may begin to wait, or go back to the queue, just as it is halted.
        try:
            while run_ids and (running := await self.write(cancel)):
                if not self.dispatcher.runs.keys().isdisjoint(running):
                    await self.dispatcher.halt_runs(running, outcome)
                elif not await self.cluster.halt_elsewhere(running, outcome):
                    break
        except LedgerFault:
            await self.dispatcher.halt_runs(run_ids, outcome)
            raise

    async def _follow(self, before: Task, task: Task) -> Changed:
        was = before.status, before.spec, before.last_slot, before.snoozed_until
        if changed := (task.status, task.spec, task.last_slot, task.snoozed_until) != was:
            await self.dispatcher.follow(before, task)
        return Changed(task, changed)

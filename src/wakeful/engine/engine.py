"""The engine's life, and the verbs by which callers change tasks and runs."""

import asyncio
import logging
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TypeVar

from wakeful.delivery.heartbeat import Heartbeat
from wakeful.delivery.outbox import Outbox
from wakeful.domain import lifecycle
from wakeful.domain.delivery import Delivery
from wakeful.domain.run import LIVE, Cause, Outcome, Run, RunStatus
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.claiming import followers
from wakeful.engine.claiming.claim import editing
from wakeful.engine.claiming.file_events import forget_baseline
from wakeful.engine.dispatcher import Dispatcher
from wakeful.engine.lookup import find_run, find_task
from wakeful.engine.parts import Parts
from wakeful.engine.running import owed_news
from wakeful.engine.running.budgets import NEARLY
from wakeful.engine.running.live import LiveRun
from wakeful.engine.running.settle import recover, settle
from wakeful.engine.upkeep import copies
from wakeful.errors import WakefulError
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.processes.upgrade import installed_version, say_upgrade
from wakeful.runtimes.protocol import HostTool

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
    def __init__(
        self, parts: Parts, toolkit: "Callable[[Engine, LiveRun], Sequence[HostTool]]"
    ) -> None:
        self.parts = parts
        self.clock = parts.clock
        self.ledger = parts.ledger
        self.started_at = parts.clock.now()
        self.dispatcher = Dispatcher(parts, partial(toolkit, self))
        self.runner = self.dispatcher.runner
        self.checks = self.dispatcher.checks
        self.files = self.dispatcher.files
        self.outbox = Outbox(
            parts.ledger,
            parts.router,
            parts.routes,
            parts.clock.now,
            parts.company,
            parts.signing_key,
            on_expiry=self._after_expiry,
        )
        self._heartbeat = Heartbeat(
            parts.settings, parts.router, lambda: not self.dispatcher.trouble
        )
        self._beating: asyncio.Task[None] | None = None
        self._dispatching: asyncio.Task[None] | None = None

    def _after_expiry(self, tx: Transaction, draft: Delivery) -> None:
        followers.after_decision(tx, draft.run_id, self.clock.now())

    def warnings(self) -> list[str]:
        """Whatever the settings ask for that is not happening."""
        routes, trouble = self.parts.routes, self._heartbeat.trouble
        missing = [name for name in routes.named_in_settings() if not routes.channels.get(name)]
        return [
            *self.parts.settings.warnings(),
            *(str(it) for it in self.parts.budgets.of_host(self.clock.now()) if it.share >= NEARLY),
            *self.parts.company.warnings(),
            *say_upgrade(installed_version()),
            *(
                f"config.toml names the channel {it}, which needs `wakeful channel add`."
                for it in missing
            ),
            *([f"The heartbeat is failing: {trouble}"] if trouble else []),
        ]

    async def recover(self) -> None:
        await self.ledger.read(lambda tx: self.parts.budgets.load(tx, self.clock.now()))
        await self.outbox.recover()
        if count := await self.ledger.write(lambda tx: recover(tx, self.parts)):
            log.warning("Marked %d run(s) of the last host as interrupted", count)

    async def start(self) -> None:
        if not self.parts.company.is_fleet:  # There, work that is under way may be another host's.
            await self.recover()
            await self.files.start()
        await self.dispatcher.dispatch()
        self._dispatching = asyncio.create_task(self.dispatcher.run())
        self._beating = asyncio.create_task(self._heartbeat.run())
        self.outbox.start()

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
        await self.checks.close()
        await self.runner.close()
        await self.files.close()
        if self._beating:
            self._beating.cancel()
        await self.outbox.close()
        self.ledger.dismiss_watchers()
        await self.parts.runtimes.close()
        with suppress(LedgerFault):
            await self.ledger.write(self.dispatcher.mark_awake)

    async def write(self, work: Callable[[Transaction], T]) -> T:
        """A write that may give the dispatcher something to do."""
        try:
            return await self.ledger.write(work)
        finally:
            self.dispatcher.wake()

    async def create(self, task: Task, *, enable: bool) -> Task:
        def add(tx: Transaction) -> Task:
            added = copy(task)
            lifecycle.equip(added)
            if enable:
                lifecycle.enable(added, added.created_at)
            tx.tasks.add(added)
            tx.tasks.note_change(added, added.created_at)
            return added

        created = await self.write(add)
        await self.files.follow(None, created)
        return created

    async def change(self, reference: str, rule: Rule) -> Changed:
        return await self.edit(reference, lambda _tx, task, now: rule(task, now))

    async def edit(
        self, reference: str, rule: Callable[[Transaction, Task, datetime], None]
    ) -> Changed:
        """Like `change`, for a rule that must look at more than the task."""

        def apply(tx: Transaction) -> tuple[Task, Task]:
            task = find_task(tx, reference)
            return self.edit_within(tx, task, partial(rule, tx)), task

        return await self.follow_edit(*await self.write(apply))

    def edit_within(self, tx: Transaction, task: Task, rule: Rule) -> Task:
        """An edit's part in a transaction. Gives the task as it was, for `follow_edit`."""
        with editing(tx, task, self.parts) as now:
            before = copy(task)
            rule(task, now)
        forget_baseline(tx, before, task)
        return before

    async def follow_edit(self, before: Task, task: Task) -> Changed:
        if changed := (task.status, task.spec, task.last_slot) != (
            before.status,
            before.spec,
            before.last_slot,
        ):
            if task.spec.source != before.spec.source or before.check_slot != task.check_slot:
                await self.checks.cancel(task.id)
            await self.files.follow(before, task)
        return Changed(task, changed)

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
            task_id = (await self.ledger.read(lambda tx: find_task(tx, reference))).id
            theirs = [
                it for it, run in self.runner.live.items() if run.started.run.task_id == task_id
            ]
            await self.runner.halt(theirs, _STOPPED)
            raise
        await self.checks.cancel(done.task.id)
        await self.end_runs([run.id for run in live], _STOPPED)
        return Changed(done.task, done.changed or bool(live))

    async def delete(self, reference: str) -> Task:
        task = (await self.halt(reference, lifecycle.archive)).task
        talking = await self.ledger.read(lambda tx: tx.runs.running_in_sessions_of(task.id))
        await self.end_runs(talking, _STOPPED)

        def forget(tx: Transaction) -> list[str]:
            tx.logs.forget_task(task.id)
            sessions = tx.sessions.delete(task_id=task.id)
            tx.tasks.delete(task.id)
            return sessions

        def remove_output(owners: list[str]) -> None:
            for owner in owners:
                shutil.rmtree(self.parts.home.path("output", owner), ignore_errors=True)

        await asyncio.to_thread(remove_output, [task.id, *await self.write(forget)])
        await copies.forget_deleted(self.parts, task.id)
        return task

    async def run_now(self, reference: str, *, delivers: bool) -> Run:
        def queue(tx: Transaction) -> Run:
            task = find_task(tx, reference)
            lifecycle.refuse_if_pending(task)
            run = _by_hand(tx, task, Cause.MANUAL, self.clock.now())
            if not delivers:
                _make_trial(task, run)
            tx.runs.add(run)
            return run

        return await self.write(queue)

    async def retry(self, run_id: str) -> Run:
        def again(tx: Transaction) -> Run:
            earlier = find_run(tx, run_id)
            if earlier.task_id is None:
                raise WakefulError(
                    "run_not_found",
                    "That was a turn. Say it again with `session send {session_id}`.",
                    session_id=earlier.session_id,
                )
            task = find_task(tx, earlier.task_id)
            run = _by_hand(tx, task, Cause.RETRY, earlier.scheduled_at)
            run.covers_from, run.retry_of = earlier.covers_from, earlier.id
            if not earlier.delivers:
                _make_trial(task, run)
            tx.runs.add(run)
            if run.delivers:
                owed_news.hand_to_retry(tx, earlier, run)
            pending = task.state.pending_activation
            if pending and pending.event_id in (it.event_id for it in tx.events.of_run(run.id)):
                pending.run_id = run.id
                tx.tasks.save(task)
            return run

        return await self.write(again)

    async def end_runs(self, run_ids: list[str], outcome: Outcome) -> None:
        def cancel_queued(tx: Transaction) -> list[str]:
            runs = [run for run in map(tx.runs.get, run_ids) if run and run.status in LIVE]
            for run in runs:
                if run.status is RunStatus.QUEUED:
                    settle(tx, self.parts, run, outcome)
            return [run.id for run in runs if run.status is RunStatus.RUNNING]

        # Those that wait go first, or one would take the place that the halting frees. And again,
        # since a run that found its model offline may go back to the queue just as it is halted.
        try:
            while run_ids and (running := await self.write(cancel_queued)):
                if not self.runner.live.keys().isdisjoint(running):
                    await self.runner.halt(running, outcome)
                elif not await self.parts.company.halt_elsewhere(running, outcome):
                    break
        except LedgerFault:
            await self.runner.halt(run_ids, outcome)
            raise


def _make_trial(task: Task, run: Run) -> None:
    if task.spec.review:
        raise WakefulError(
            "option_conflict",
            "All that a review does is to store things, so it has no trial. Run it without "
            "--no-deliver; `wakeful review undo` takes a change back.",
        )
    run.delivers, run.session_id = False, None


def _by_hand(tx: Reader, task: Task, cause: Cause, at: datetime) -> Run:
    lifecycle.require_readable(task)
    if task.status is TaskStatus.ARCHIVED:
        raise WakefulError(
            "task_state_invalid",
            "The task is archived. Bring it back with `wakeful task rerun {id}`.",
            id=task.id,
        )
    if live := tx.runs.live(task.id):
        raise WakefulError(
            "overlap",
            "The task's run {id} is still {status}, and a task never overlaps itself. Wait, or "
            "use `wakeful run cancel {id}`.",
            id=live[0].id,
            status=live[0].status,
        )
    return task.new_run(cause, at, by_hand=True)

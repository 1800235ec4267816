"""Running checks: one at a time for a task, and a bounded number in all."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from anyio import CapacityLimiter

from wakeful.activation.check import Check, Checked
from wakeful.domain.task import Task
from wakeful.domain.trigger import CheckCause, CheckFailed, Checkpoint
from wakeful.engine.checking import verdicts
from wakeful.engine.checking.confining import check_confined
from wakeful.engine.checking.reviews import check_for_news
from wakeful.engine.parts import Parts
from wakeful.engine.preparing.preflight import provision
from wakeful.errors import WakefulError, msg
from wakeful.ledger.transaction import Transaction
from wakeful.processes.environment import child_environment

log = logging.getLogger(__name__)
T = TypeVar("T")

# These mostly wait on a network, and have their own places so that a slow site holds up nothing.
_NETWORK_KINDS = ("url", "feed")
_NETWORK_CHECKS = 64


class Checks:
    def __init__(self, parts: Parts, on_done: Callable[[], None]) -> None:
        self._parts = parts
        self._on_done = on_done
        self._programs = CapacityLimiter(1)
        self._network = CapacityLimiter(_NETWORK_CHECKS)
        self.live: dict[str, asyncio.Task[Any]] = {}
        self.of_slots: dict[str, Task] = {}
        """The tasks whose live check is a slot's, as they stood when it began."""

    def launch(self, task: Task) -> None:
        """Check the task's slot, unless a check by hand got in first."""
        if task.id not in self.live:
            self.of_slots[task.id] = task
            self._begin(task.id, partial(self._check_slot, task))

    async def alone(
        self, task_id: str, work: Callable[[], Awaitable[T]], *, ends_with_caller: bool = False
    ) -> T:
        """Do `work` as the task's one check, after any that is under way."""
        while task_id in self.live:
            await asyncio.wait([self.live[task_id]])
        working = self._begin(task_id, work)
        try:
            await asyncio.wait([working])
        finally:
            if ends_with_caller:
                working.cancel()
        if working.cancelled():
            raise _overtaken()
        return working.result()

    async def check_now(self, task: Task) -> verdicts.Stored:
        if stored := await self._store(task, None, await self._look(task, None)):
            return stored
        raise _overtaken()

    async def rehearse(self, task_id: str) -> Checked:
        """The task's next check, with nothing stored. Raises CheckFailed. A cancel ends it."""

        async def check() -> Checked:
            if (task := await self._parts.ledger.read(lambda it: it.tasks.get(task_id))) is None:
                raise _overtaken()
            return await self.perform(task, "test", task.state.as_checkpoint)

        return await self.alone(task_id, check, ends_with_caller=True)

    async def cancel(self, task_id: str) -> None:
        if working := self.live.get(task_id):
            working.cancel()
            await asyncio.wait([working])

    async def close(self) -> None:
        """A slot whose check is cut short stays in the ledger, and the next host checks it."""
        await asyncio.gather(*map(self.cancel, list(self.live)))

    async def perform(
        self, task: Task, cause: CheckCause, checkpoint: Checkpoint, slot: datetime | None = None
    ) -> Checked:
        """Raises CheckFailed. Stores nothing."""
        parts, spec, source = self._parts, task.spec, task.spec.source
        assert source is not None
        if spec.review:
            return await check_for_news(parts, task)
        self._programs.total_tokens = parts.settings.get().max_concurrent_checks
        networked = spec.watch is not None and spec.watch.kind in _NETWORK_KINDS
        async with self._network if networked else self._programs:
            await parts.company.learn_of_writes()
            given = await asyncio.to_thread(provision, spec, task, parts)
            for problem in given.problems:
                missing = problem.code == "workspace_missing" and spec.trigger is not None
                raise CheckFailed(
                    "detector_cwd_invalid" if missing else problem.code, problem.message
                )
            check = Check(
                source=source,
                task_id=task.id,
                cause=cause,
                scheduled_at=slot,
                checked_at=parts.clock.now(),
                checkpoint=checkpoint,
                workspace=spec.workspace,
                env=child_environment(spec.path, given.variables),
                secrets={name: given.secrets[name] for name in spec.watch.secret_names}
                if spec.watch
                else {},
                mask=given.masker(),
                folder=Path(parts.home.path("output", task.id, "watch")),
            )
            if spec.has_confined_checks:
                return await check_confined(parts, spec, check, given)
            return await parts.checker.check(check)

    def _begin(self, task_id: str, work: Callable[[], Awaitable[T]]) -> asyncio.Task[T]:
        async def run() -> T:
            return await work()

        def end(_: object) -> None:
            del self.live[task_id]
            self.of_slots.pop(task_id, None)
            self._on_done()

        working = self.live[task_id] = asyncio.create_task(run())
        working.add_done_callback(end)
        return working

    async def _check_slot(self, task: Task) -> None:
        slot = task.check_slot
        found = await self._look(task, slot)
        try:
            await self._store(task, slot, found)
        except Exception:
            log.exception("The check of %s could not be stored", task.id)
            await self._parts.ledger.write_with_retry(
                lambda tx: verdicts.block(tx, self._parts, task.id)
            )

    async def _look(self, task: Task, slot: datetime | None) -> Checked | CheckFailed:
        cause: CheckCause = "check-now" if slot is None else "scheduled"
        try:
            return await self.perform(task, cause, task.state.as_checkpoint, slot)
        except CheckFailed as failure:
            log.warning("The check of %s failed: %s", task.id, failure.code)
            return failure
        except Exception as error:
            log.exception("The check of %s broke", task.id)
            message = msg(
                "Wakeful itself failed ({name}). See `wakeful host logs`.",
                name=type(error).__name__,
            )
            return CheckFailed("internal_error", message)

    def _store(
        self, task: Task, slot: datetime | None, found: Checked | CheckFailed
    ) -> Awaitable[verdicts.Stored | None]:
        parts = self._parts

        def store(tx: Transaction) -> verdicts.Stored | None:
            ours = slot is None or parts.company.keeps(tx, task.id)
            return verdicts.store(tx, parts, task, slot, found) if ours else None

        return parts.ledger.write(store) if slot is None else parts.ledger.write_with_retry(store)


def _overtaken() -> WakefulError:
    return WakefulError("detector_canceled", "The task was stopped or changed during the check.")

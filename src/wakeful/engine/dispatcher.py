"""The loop: sleep until something is due, claim it, start what there is room for."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from wakeful.domain.task import Task, pause_at
from wakeful.domain.types import Problem
from wakeful.engine.checking.checks import Checks
from wakeful.engine.claiming.claim import claim_due
from wakeful.engine.claiming.file_events import FileEvents
from wakeful.engine.clock import NAP
from wakeful.engine.company import Hands, Share
from wakeful.engine.parts import Parts
from wakeful.engine.preparing.job import Toolkit
from wakeful.engine.running.runner import Runner
from wakeful.engine.running.start import Started, start_waiting
from wakeful.errors import msg
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.transaction import Transaction

log = logging.getLogger(__name__)

_CLAIMS_PER_PASS = 50  # Other writers get a turn between passes, however many tasks are due.
_HEARTBEAT = timedelta(seconds=30)
_WARM_AHEAD = timedelta(seconds=15)
_STUCK_AFTER = 15.0
_RESTART = "Restart it with `wakeful host stop` and `wakeful host start`."


@dataclass(frozen=True)
class _Pass:
    at: datetime
    started: list[Started]
    to_check: list[Task]
    next_at: datetime
    coming: list[tuple[datetime, Task]]


class Dispatcher:
    def __init__(self, parts: Parts, toolkit: Toolkit) -> None:
        self._parts = parts
        self._woken = asyncio.Event()
        self.stopping = False
        self._fault: Problem | None = None
        self._looked = time.monotonic()
        self._awake_since = self._seen_at = parts.clock.awake_since
        self.last_pass_at: datetime | None = None
        self.checks = Checks(parts, on_done=self.wake)
        self.runner = Runner(parts, self.checks, toolkit, on_room=self.wake)
        self.files = FileEvents(parts, on_event=self.wake)

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self.stopping = True
        self.wake()

    @property
    def trouble(self) -> Problem | None:
        """Why nothing will fire. Judged by the loop's last turn, not by the process being there."""
        if self.stopping:
            message = msg(
                "The host is stopping. Unless it is restarting, run `wakeful host start`."
            )
            return Problem(code="host_stopping", message=message)
        if self._parts.company.cut_off:
            message = msg(
                "The host is cut off from its fleet's database, and keeps trying to rejoin."
            )
            return self._fault or Problem(code="ledger_unavailable", message=message)
        if self._fault is None and (silent := time.monotonic() - self._looked) > _STUCK_AFTER:
            message = msg(
                "The dispatcher has been stuck for {silent:.0f} s. {restart}",
                silent=silent,
                restart=_RESTART,
            )
            return Problem(code="dispatcher_stuck", message=message)
        return self._fault

    async def run(self) -> None:
        while not self.stopping:
            self._woken.clear()
            try:
                await self._sleep(await self.dispatch())
            except Exception as error:
                self._report(error)
                await asyncio.sleep(NAP)

    async def dispatch(self) -> _Pass:
        parts = self._parts
        # A run that waits for a person holds no place.
        working = sum(not live.recorder.question for live in self.runner.live.values())
        room = parts.settings.get().max_concurrent_runs - working
        hands = Hands(room, set(self.runner.live), set(self.checks.live))
        done = await parts.ledger.write(partial(self._pass, hands=hands))
        # No await may come between the commit and the launch: a cancel must find the run.
        for started in done.started:
            self.files.observe(self.runner.launch(started))
        for task in done.to_check:
            self.checks.launch(task)
        if self._fault:
            log.info("The dispatcher is working again")
        self._fault, self._seen_at, self.last_pass_at = None, done.at, done.at
        return done

    def _pass(self, tx: Transaction, hands: Hands) -> _Pass:
        claim_due(tx, self._parts, _CLAIMS_PER_PASS)
        now = self.mark_awake(tx)
        share = self._parts.company.share(tx, hands) or self._everything(tx, hands)
        soonest, pauses = tx.tasks.soonest(), tx.pauses.since(now)
        wakes = [now + _HEARTBEAT, tx.runs.next_retry(now), *(due for due, _ in soonest)]
        wakes.append(share.look_again_at)
        # Most checks are quiet, and a worker kept warm for them would never leave.
        sure = [(due, task) for due, task in soonest if task.spec.source is None]
        coming = [(due, task) for due, task in sure if not pause_at(due, task, pauses)]
        return _Pass(now, share.started, share.to_check, min(filter(None, wakes)), coming)

    def _everything(self, tx: Transaction, hands: Hands) -> Share:
        started = start_waiting(tx, self._parts, hands.room)
        unchecked = (
            tx.tasks.get(it) for it in tx.tasks.awaiting_check() if it not in hands.checking
        )
        return Share(started, [task for task in unchecked if task and task.check_slot])

    def mark_awake(self, tx: Transaction) -> datetime:
        now, since = self._parts.clock.now(), self._parts.clock.awake_since
        if since != self._awake_since and not self._parts.company.is_fleet:
            # The stretch before ended at the last look, not pass.
            tx.uptime.mark(self._awake_since, self._seen_at)
        self._awake_since = since
        tx.uptime.mark(since, now)
        return now

    async def _sleep(self, done: _Pass) -> None:
        """Timers stand still while a laptop sleeps, so the wall clock is read after each nap."""
        clock, coming = self._parts.clock, done.coming
        while True:
            self._looked, now = time.monotonic(), clock.now()
            if clock.awake_since != self._awake_since or not done.at <= now < done.next_at:
                return
            self._seen_at = now
            for _, task in (pair for pair in coming if pair[0] - now <= _WARM_AHEAD):
                self._parts.runtimes[task.spec.runtime].warm(task.spec)
                self._parts.warm_channels(task.spec)
            coming = [pair for pair in coming if pair[0] - now > _WARM_AHEAD]
            with suppress(TimeoutError):
                async with asyncio.timeout(min(NAP, (done.next_at - now).total_seconds())):
                    await self._woken.wait()
                return

    def _report(self, error: Exception) -> None:
        if isinstance(error, LedgerFault):
            fault = Problem(code=error.code, message=error.message)
        else:
            message = msg(
                "The dispatcher failed ({name}). See `wakeful host logs`.",
                name=type(error).__name__,
            )
            fault = Problem(code="internal_error", message=message)
        if fault != self._fault:
            log.error(fault.message, exc_info=not isinstance(error, LedgerFault))
        self._fault = fault

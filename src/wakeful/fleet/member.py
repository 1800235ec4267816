"""A host among others: the engine's cluster, put together from the parts beside this file."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from wakeful import __version__
from wakeful.activation.checker import Checker
from wakeful.config.settings import Settings
from wakeful.domain.delivery import DeliveryStatus
from wakeful.domain.host import Card, Host, Timing
from wakeful.domain.run import OpenQuestion, Outcome, RunStatus
from wakeful.domain.spec import TaskSpec
from wakeful.domain.token import fingerprint
from wakeful.domain.types import Problem
from wakeful.engine.cluster import Assignment, Cluster, Load
from wakeful.engine.engine import Engine
from wakeful.errors import WakefulError
from wakeful.fleet import abilities, card, chores, foresight, key
from wakeful.fleet.baselines import SharedChecker
from wakeful.fleet.clock import FleetClock
from wakeful.fleet.journals import Journals
from wakeful.fleet.membership import CUT_OFF, Membership
from wakeful.fleet.mirror import Mirror
from wakeful.fleet.placing import Left, Placing
from wakeful.fleet.watching import Watching
from wakeful.ledger.fleet.files import FILES
from wakeful.ledger.fleet.hosts import HOSTS
from wakeful.ledger.fleet.jobs import HALTS, JOBS
from wakeful.ledger.fleet.placement import NEEDS, OFFERS
from wakeful.ledger.fleet.shared import TASKS, SharedLedger
from wakeful.ledger.fleet.transaction import FleetTransaction
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.processes.scope import Supervisor

_SHARE_WAIT = 2.0
_HALT_WAIT = 15.0
_TIDY_EVERY = 600.0


class Member(Cluster):
    is_fleet = True

    def __init__(self, database_url: str, settings: Settings) -> None:
        self._takeover = settings.fleet_takeover
        self.timing = Timing(self._takeover.total_seconds())
        self.clock = FleetClock(self.timing)
        self.ledger = SharedLedger(database_url, self.timing, self.clock.set)
        self._hosts: dict[str, Host] = {}
        self._left: Left = {}
        self._public_key: str | None = None
        self._key: key.Key | None = None
        self._mirror: Mirror | None = None
        self._roll_call = asyncio.Lock()

    def checker(self, supervisor: Supervisor) -> Checker:
        return SharedChecker(supervisor, self.ledger)

    @asynccontextmanager
    async def joined(self, engine: Engine) -> AsyncIterator[None]:
        self._engine, self._parts = engine, (parts := engine.parts)
        self._place, beat = card.place_of(parts.home), self.timing.beat
        self._membership = membership = Membership(engine, self.ledger, self.timing, self._card)
        self._journals = Journals(parts)
        await membership.join()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(membership.leave)

            def keep(work: Coroutine[Any, Any, None]) -> None:
                stack.push_async_callback(chores.end, asyncio.create_task(work))

            def repeat(
                chore: Callable[[], Awaitable[object]], every: float | None, *news: str
            ) -> None:
                keep(chores.repeat(self.ledger, chore, every, *news))

            keep(membership.stay_in_touch())
            keep(membership.mind_lease())
            await membership.first_heartbeat()
            repeat(self._call_roll, beat, HOSTS)
            self._key = await key.obtain(parts, self._ask_for_key)
            self._mirror = Mirror(parts, self._key)
            await self.sync_files()
            if self._mirror.changed_fleet:  # Perhaps by a slip in database_url.
                await chores.tidy(parts, self._mirror.files.set_aside)
            await abilities.survey(parts, again=True)
            repeat(self.learn_of_writes, beat)
            repeat(self.sync_files, beat, FILES)
            repeat(partial(abilities.survey, parts, again=False), None, NEEDS, HOSTS)
            repeat(partial(abilities.survey, parts, again=True), beat)
            repeat(self._wake, None, JOBS, OFFERS, HOSTS, TASKS)
            repeat(lambda: chores.end_unwanted(engine, membership.worker), beat, HALTS, TASKS)
            repeat(Watching(engine, self.timing).follow, beat, TASKS, OFFERS, HOSTS)
            repeat(self._mind_outbox, beat, HOSTS)
            repeat(partial(chores.tidy, parts), _TIDY_EVERY)
            yield

    @property
    def cut_off(self) -> Outcome | None:
        return CUT_OFF if self._membership.lease_left <= 0 else None

    @property
    def signing_key(self) -> str | None:
        return hmac.new(self._key.secret, b"signing", "sha256").hexdigest() if self._key else None

    def owners(self, tx: Reader) -> list[str]:
        return [host.card.owner for host in FleetTransaction(tx).hosts.all(gone=True).values()]

    def assign(self, tx: Transaction, load: Load) -> Assignment:
        placing = Placing(tx, self._parts, self.timing, self._left)
        ready = not self.cut_off and self.is_current(tx)
        share = placing.assign(self._membership.worker, load, ready=ready)
        self._left = placing.left
        return share

    def keeps(self, tx: Reader, task_id: str) -> bool:
        return FleetTransaction(tx).keepers.of(task_id) == self._parts.name

    def sends(self, tx: Reader) -> bool:
        """One host sends everything, so that a channel's messages keep their order and rate."""
        return FleetTransaction(tx).hosts.senior() == self._membership.worker

    def is_current(self, tx: Reader) -> bool:
        return bool(self._mirror and self._mirror.version >= FleetTransaction(tx).files.version())

    async def tell_of_writing(self, run_id: str, folders: list[str]) -> None:
        await self._journals.tell(run_id, folders)

    async def learn_of_writes(self) -> None:
        await self._journals.catch_up()

    async def halt_elsewhere(self, run_ids: list[str], outcome: Outcome) -> bool:
        def is_over(run_id: str, tx: Reader) -> bool | None:
            run = tx.runs.get(run_id)
            return run is None or run.status is not RunStatus.RUNNING or None

        why = outcome.error
        assert why is not None
        await self.ledger.write(lambda tx: FleetTransaction(tx).jobs.abort(run_ids, why))
        try:
            async with asyncio.timeout(_HALT_WAIT):
                for run_id in run_ids:
                    await self.ledger.until(run_id, partial(is_over, run_id))
        except TimeoutError:
            raise WakefulError(
                "host_unreachable",
                "The host that has the run does not answer. The run ends when that host hears of "
                "this, or is declared lost. See `wakeful fleet status`.",
            ) from None
        return True

    async def foresee(self, spec: TaskSpec, here: list[Problem]) -> tuple[list[Problem], list[str]]:
        return await foresight.foresee(self._parts, spec, here)

    async def share_files(self) -> None:
        """Exchange files with the ledger, and give the other hosts a moment to have them too."""

        def all_have(tx: Reader) -> bool | None:
            hosts, now = FleetTransaction(tx).hosts.all().values(), self.clock.now()
            return all(it.card.files_version >= version for it in hosts if it.answers(now)) or None

        version = await self.sync_files()
        with suppress(TimeoutError):  # One that is behind starts nothing until it has caught up.
            async with asyncio.timeout(_SHARE_WAIT):
                await self.ledger.until(HOSTS, all_have)

    def warnings(self) -> list[str]:
        return list(card.warnings(self._hosts, self._parts.name))

    def questions(self, tx: Reader) -> list[OpenQuestion]:
        others = (
            it for it in FleetTransaction(tx).hosts.all().values() if it.name != self._parts.name
        )
        return [question for host in others for question in host.card.questions]

    def file_troubles(self) -> dict[str, str]:
        others = (it for name, it in self._hosts.items() if name != self._parts.name)
        return {task: why for host in others for task, why in host.card.file_troubles.items()}

    def _card(self) -> Card:
        parts, mirror = self._parts, self._mirror
        return Card(
            version=__version__,
            url=parts.url,
            place=self._place,
            owner=fingerprint(parts.owner_token),
            started_at=self._engine.started_at,
            takeover=self._takeover,
            labels=parts.settings.get().host_labels,
            capacity=parts.settings.get().max_concurrent_runs if mirror and mirror.version else 0,
            stopping=self._engine.dispatcher.stopping,
            settings=card.settings_of(parts),
            files_version=mirror.version if mirror else 0,
            troubles=mirror.troubles if mirror else [],
            file_troubles=self._engine.dispatcher.file_troubles,
            own_records=mirror.own_records if mirror else [],
            questions=self._engine.dispatcher.runs.questions(),
            public_key=self._public_key,
        )

    async def _ask_for_key(self, public_key: str | None) -> None:
        self._public_key = public_key
        await self._call_roll()

    async def _call_roll(self) -> None:
        async with self._roll_call:
            hosts = self._hosts = await self.ledger.read(
                lambda it: FleetTransaction(it).hosts.all()
            )
            own, shown = hosts.get(self._parts.name), self._card()
            if own is None or own.worker != self._membership.worker:
                return
            if own.card != shown:
                await self.ledger.write(lambda tx: FleetTransaction(tx).hosts.show(own, shown))
            if shown.stopping:
                await chores.hand_back(self._engine, just_told=not own.card.stopping)
            for host in hosts.values():
                if self._key and host.card.public_key and not host.sealed_key:
                    await self.ledger.write(partial(self._key.hand_to, host))
            await self._membership.bury(hosts)

    async def sync_files(self) -> int:
        assert self._mirror is not None
        before = self._mirror.version, self._mirror.own_records
        await self._mirror.sync()
        if (self._mirror.version, self._mirror.own_records) != before:
            await self._call_roll()
            await self._wake()
        return self._mirror.version

    async def _wake(self) -> None:
        self._engine.dispatcher.wake()
        self._engine.outbox.wake()

    async def _mind_outbox(self) -> None:
        def has_strays(tx: Reader) -> bool:
            marked = tx.deliveries.having(DeliveryStatus.SENDING) if self.sends(tx) else []
            return any(it.id not in self._engine.outbox.sending for it in marked)

        if await self.ledger.read(has_strays):
            await self._engine.outbox.recover()

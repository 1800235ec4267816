"""Being one of the fleet: joining, heartbeats, burying the dead, and being taken for dead."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from wakeful.domain.host import Card, Host, Timing
from wakeful.domain.run import Outcome, RunStatus
from wakeful.domain.times import say_duration
from wakeful.engine.engine import Engine
from wakeful.engine.transitions.settle import INTERRUPTED, settle
from wakeful.errors import WakefulError
from wakeful.fleet import sentry
from wakeful.fleet.clock import steady
from wakeful.ledger.faults import LedgerFault, unavailable
from wakeful.ledger.fleet.shared import Line, SharedLedger
from wakeful.ledger.fleet.transaction import FleetTransaction
from wakeful.ledger.transaction import Reader, Transaction

log = logging.getLogger(__name__)

CUT_OFF = Outcome.of(
    RunStatus.FAILED,
    "interrupted",
    "The host lost touch with the fleet's database, and ended this run before another host could "
    "take it for dead. `wakeful run logs` shows how far it got. To repeat it, use "
    "`run retry`, or send a message again.",
)
_RECONNECT = 0.5
_GONE_SHOWN_FOR = timedelta(days=7)


class Membership:
    def __init__(
        self, engine: Engine, ledger: SharedLedger, timing: Timing, card: Callable[[], Card]
    ) -> None:
        self._engine = engine
        self._ledger = ledger
        self._timing = timing
        self._card = card
        self._name = engine.parts.name
        self._beaten_at = float("-inf")
        self._in_touch_since = float("inf")
        self.worker = 0
        self._in_touch = asyncio.Event()

    @property
    def lease_left(self) -> float:
        return self._beaten_at + self._timing.lease - steady()

    async def join(self) -> None:
        first = None
        while namesake := await self._register():
            if first is None:
                log.info("Waiting to see whether another host named %s is alive", self._name)
            elif namesake.seen_at > first.seen_at:
                raise WakefulError(
                    "host_name_taken",
                    "Another host of the fleet, at {url}, is named {name}. If this home is a "
                    "copy, delete {value}, or write another name in it.",
                    url=namesake.card.url,
                    name=self._name,
                    value=self._engine.parts.home.path("host-name"),
                )
            first = first or namesake
            await asyncio.sleep(self._timing.beat)

    async def leave(self) -> None:
        def leave(tx: Transaction) -> None:
            if (
                own := FleetTransaction(tx).hosts.all().get(self._name)
            ) and own.worker == self.worker:
                self._strike_off(tx, own, lost=False)

        with suppress(LedgerFault):  # The others will notice.
            await self._ledger.write(leave)

    async def stay_in_touch(self) -> None:
        said = None
        while True:
            try:
                async with self._ledger.line(self._engine.parts.budgets.add) as line:
                    await self._beat(line)
                    await self._ledger.read(self._load_spending)
                    if said:
                        log.info("The host is in touch with the fleet again")
                    said, self._in_touch_since = None, steady()
                    self._in_touch.set()
                    self._engine.dispatcher.wake()
                    while True:
                        await line.listen(self._timing.beat)
                        await self._beat(line)
            except Exception as error:
                if str(error) != said:
                    log.error(said := str(error), exc_info=not isinstance(error, WakefulError))
                self._in_touch_since = float("inf")
                await asyncio.sleep(_RECONNECT)

    async def first_heartbeat(self) -> None:
        try:
            await asyncio.wait_for(self._in_touch.wait(), self._timing.takeover)
        except TimeoutError:
            raise unavailable(self._ledger.where, "it takes no heartbeat") from None

    async def mind_lease(self) -> None:
        async with sentry.posted(self._engine.parts.home.path("children")) as expect_word_in:
            while True:
                if (left := self.lease_left) <= 0:
                    self._end_work()
                expect_word_in(max(left, 0) + self._timing.takeover / 10)
                await asyncio.sleep(min(max(left, 0.1), self._timing.beat))

    async def bury(self, hosts: dict[str, Host]) -> None:
        """Strike off the hosts that have been silent for too long."""
        takeover = max(host.card.takeover for host in hosts.values())

        def bury(tx: Transaction) -> list[str]:
            fleet = FleetTransaction(tx)
            present = fleet.hosts.all().values()
            pruned = fleet.hosts.prune(max(it.card.takeover for it in present).total_seconds())
            dead = [host for host in present if host.worker in pruned or not host.registered]
            for host in dead:
                self._strike_off(tx, host, lost=True)
            return [host.name for host in dead]

        # After the database was away, everyone is silent. They get time to speak first.
        settled_in = steady() - self._in_touch_since > self._timing.takeover / 3
        limit = self._engine.clock.now() - takeover
        if settled_in and any(it.seen_at < limit or not it.registered for it in hosts.values()):
            for name in await self._engine.write(bury):
                log.warning(
                    "The host %s was silent for %s, and is lost", name, say_duration(takeover)
                )

    async def _beat(self, line: Line) -> None:
        sent_at = steady()
        registered = await line.beat(self.worker)
        if self.lease_left <= 0:
            self._in_touch_since = steady()
        if self.lease_left <= 0 or not registered:
            self._end_work()
        if registered:
            self._beaten_at = sent_at
        else:
            log.warning("The fleet took this host for dead. It is joining again")
            self._beaten_at = float("-inf")
            await self.join()

    async def _register(self) -> Host | None:
        """Gives the host that has this one's name, if that may be alive."""
        card, sent_at = self._card(), steady()

        def register(tx: Transaction) -> Host | int:
            hosts, now = FleetTransaction(tx).hosts, self._engine.clock.now()
            for other in hosts.all().values():
                alive = now - other.seen_at <= other.card.takeover
                if other.name != self._name:
                    if alive:
                        _refuse_other_version(other, card)
                # The lock on its home shows that an earlier host of the same place is dead.
                elif alive and other.card.place != card.place:
                    return other
                else:
                    self._strike_off(tx, other, lost=True)
            hosts.forget_gone(now - _GONE_SHOWN_FOR)
            FleetTransaction(tx).jobs.withdraw()  # Some may say that no host can take them.
            self._interrupt_orphans(tx)  # As after a restore, or a host on its own.
            return hosts.register(self._name, card, now)

        if isinstance(found := await self._ledger.write(register), Host):
            return found
        self.worker, self._beaten_at = found, sent_at
        return None

    def _strike_off(self, tx: Transaction, host: Host, *, lost: bool) -> None:
        fleet = FleetTransaction(tx)
        fleet.hosts.unregister(host, lost=lost)
        fleet.jobs.withdraw()  # Some waited for that host.
        self._interrupt_orphans(tx)

    def _interrupt_orphans(self, tx: Transaction) -> None:
        for run in FleetTransaction(tx).jobs.orphans():
            settle(tx, self._engine.clock, self._engine.routes, run, INTERRUPTED)

    def _end_work(self) -> None:
        for live in self._engine.dispatcher.runs.values():
            live.halt(CUT_OFF)
        for check in self._engine.dispatcher.checking.values():
            if not check.cancelling():
                check.cancel()

    def _load_spending(self, tx: Reader) -> None:
        self._engine.parts.budgets.load(tx, self._engine.clock.now())


def _refuse_other_version(other: Host, card: Card) -> None:
    if other.card.version.split(".")[:2] != card.version.split(".")[:2]:
        raise WakefulError(
            "fleet_incompatible",
            "This is Wakeful {version}, and the host {name} runs {card_version}. Only the last "
            "number may differ in a fleet. Install that version here, or stop all hosts and "
            "upgrade them together.",
            version=card.version,
            name=other.name,
            card_version=other.card.version,
        )

"""The loop that sends what is queued. Each channel has its own turn, so none waits on another."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Protocol

from wakeful.channels.router import ChannelRouter
from wakeful.delivery import attempts
from wakeful.delivery.attempts import Parcel, Sender
from wakeful.delivery.review_links import ReviewLinks
from wakeful.delivery.routes import Routes
from wakeful.domain.delivery import Delivery, DeliveryStatus
from wakeful.domain.spec import TaskSpec
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.tables.deliveries import OUTBOX
from wakeful.ledger.transaction import Reader, Transaction

log = logging.getLogger(__name__)

# A chat shows messages in the order they come, and limits their rate. A program minds neither.
_AT_ONCE = {"webhook": 16, "file": 4}
_NAP = 5.0  # Timers stand still while a laptop sleeps.
_LAST_SENDS = 5.0


class Cluster(Protocol):
    """What the outbox asks about other hosts."""

    def sends(self, tx: Reader) -> bool: ...

    def is_current(self, tx: Reader) -> bool: ...


class Outbox:
    def __init__(
        self,
        ledger: Ledger,
        router: ChannelRouter,
        routes: Routes,
        now: Callable[[], datetime],
        cluster: Cluster,
        link_key: Callable[[], str],
        on_expiry: Callable[[Transaction, Delivery], None],
    ) -> None:
        self._on_expiry = on_expiry
        self._link_key = link_key
        self._ledger = ledger
        self._routes = routes
        self._router = router
        self._now = now
        self._sender = Sender(ledger, router, routes, now, cluster.sends)
        self._cluster = cluster
        self._changed = asyncio.Event()
        self._loop: asyncio.Task[None] | None = None
        self.sending: dict[str, tuple[str, asyncio.Task[None]]] = {}

    @property
    def links(self) -> ReviewLinks:
        return ReviewLinks(self._routes, self._link_key())

    async def recover(self) -> None:
        """Conclude whatever is marked as being sent, and is not."""

        def conclude(tx: Transaction) -> None:
            if self._cluster.sends(tx):
                attempts.recover(tx, self._routes, self._now(), self.sending)

        await self._ledger.write(conclude)

    def warm(self, spec: TaskSpec) -> None:
        """Get ready to send a result that is sure to come soon."""
        for name in self._routes.for_results(spec) if spec.deliver_when != "failure" else ():
            if channel := self._routes.channels.get(name):
                self._router.warm(channel.url)

    def wake(self) -> None:
        self._changed.set()

    def start(self) -> None:
        self._loop = asyncio.create_task(self._run())

    async def close(self) -> None:
        """Sends that are cut short stay `sending`, and the next host marks them `unknown`."""
        if self._loop:
            self._loop.cancel()
            await asyncio.wait([self._loop])
        if sends := [send for _, send in self.sending.values()]:
            await asyncio.wait(sends, timeout=_LAST_SENDS)
            for send in sends:
                send.cancel()
            await asyncio.wait(sends)

    async def dispatch(self) -> datetime | None:
        """Start the sends that are due. Gives the time at which more will be."""
        busy = {delivery: channel for delivery, (channel, _) in self.sending.items()}
        parcels, expired, next_at = await self._ledger.read(partial(self._look, busy=busy))
        for parcel in parcels:
            send = asyncio.create_task(self._sender.send(parcel))
            self.sending[parcel.delivery.id] = parcel.delivery.channel, send
            send.add_done_callback(partial(self._done, parcel.delivery.id))
        if expired:
            await self._ledger.write(self._expire_drafts)
        return next_at

    async def _run(self) -> None:
        with self._ledger.watching(OUTBOX, self._changed):
            while True:
                self._changed.clear()
                try:
                    next_at = await self.dispatch()
                except Exception as error:
                    log.error("The outbox cannot work: %s", error)
                    await asyncio.sleep(_NAP)
                    continue
                wait = min(_NAP, (next_at - self._now()).total_seconds()) if next_at else None
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await self._changed.wait()

    def _expire_drafts(self, tx: Transaction) -> None:
        for draft in attempts.expire_drafts(tx, self._now()):
            self._on_expiry(tx, draft)

    def _look(self, tx: Reader, busy: dict[str, str]) -> tuple[list[Parcel], bool, datetime | None]:
        if not (self._cluster.sends(tx) and self._cluster.is_current(tx)):
            return [], False, None
        now, taken, parcels = self._now(), Counter(busy.values()), []
        expiries = list(tx.deliveries.soonest(DeliveryStatus.HELD).values())
        later = list(expiries)
        for name, due_at in tx.deliveries.soonest(DeliveryStatus.QUEUED, busy).items():
            room = self._room(name) - taken[name]
            if room > 0:
                later.append(due_at)
            if room > 0 and due_at <= now:
                due = tx.deliveries.due(DeliveryStatus.QUEUED, name, now, room, busy)
                parcels += [attempts.pack(tx, delivery, self.links, now) for delivery in due]
        return parcels, any(at <= now for at in expiries), min(later, default=None)

    def _room(self, name: str) -> int:
        channel = self._routes.channels.get(name)
        return _AT_ONCE.get(channel.url.partition(":")[0].partition("+")[0], 1) if channel else 1

    def _done(self, delivery_id: str, _: object) -> None:
        del self.sending[delivery_id]
        self._changed.set()

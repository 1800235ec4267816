"""Keeps one listener alive for each bot, and stores what it hears before that is acknowledged."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Protocol

from wakeful.channels.chat.bots import Bots
from wakeful.channels.chat.protocol import cannot_listen
from wakeful.config.channels import Channel
from wakeful.config.masking import Masker
from wakeful.config.secrets import Secrets
from wakeful.delivery.alerts import Alerts
from wakeful.delivery.routes import Routes
from wakeful.domain.chat import LASTING, Health, Heard
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader, Transaction

log = logging.getLogger(__name__)

_FIRST_WAIT, _LONGEST_WAIT, _WAIT_FOR_OWNER = 0.5, 60.0, 300.0
_STEADY_AFTER, _ALERT_AFTER = timedelta(minutes=1), timedelta(minutes=5)


class Clock(Protocol):
    awake_since: datetime

    def now(self) -> datetime: ...


@dataclass(frozen=True)
class _Wanted:
    """A listener is started again when this changes."""

    url: str
    homes: tuple[str, ...]
    added_at: datetime | None
    """So that adding the same URL again tries it at once."""


@dataclass
class Listeners:
    ledger: Ledger
    bots: Bots
    routes: Routes
    secrets: Secrets
    clock: Clock
    host: str
    is_ours: Callable[[Reader], bool]
    """Whether this host is the one that listens. In a fleet, that can change at any time."""

    def __post_init__(self) -> None:
        self.channels, self.now = self.routes.channels, self.clock.now
        self._running: dict[str, tuple[_Wanted, asyncio.Task[None]]] = {}
        self._accounts: set[str] | None = None

    async def follow(self, *, is_ours: bool) -> None:
        """Start and end listeners, to match the channels."""
        bots = self.channels.listening() if is_ours else {}
        wanted = {
            account: _Wanted(
                them[0].url, tuple(sorted({it.home for it in them if it.home})), them[0].created_at
            )
            for account, them in bots.items()
        }
        for account in [it for it, (was, _) in self._running.items() if wanted.get(it) != was]:
            (task := self._running.pop(account)[1]).cancel()
            await asyncio.wait([task])
        if not is_ours:
            self._accounts = None  # Another host writes the rows meanwhile.
        elif self._accounts != set(wanted):
            await self.ledger.write(lambda tx: tx.listeners.keep_only(list(wanted)))
            self._accounts = set(wanted)
        for account in wanted.keys() - self._running.keys():
            listener = _Listener(self, account, bots[account][0], wanted[account].homes)
            self._running[account] = wanted[account], asyncio.create_task(listener.run())


class _Listener:
    """One bot's. It is the `Inbox` that the service is given."""

    def __init__(self, of: Listeners, account: str, channel: Channel, homes: Sequence[str]) -> None:
        self._of, self._account, self._channel, self._homes = of, account, channel, homes
        self._cursor: str | None = None
        self._heard_since: datetime | None = None
        self._failing_since: datetime | None = None
        """A listener that connects and at once fails again has not recovered."""
        self._is_steady = False
        self._answered = asyncio.Event()
        self._mask = Masker(channel.secret_values)
        self._warning: str | None = None

    async def run(self) -> None:
        wait = _FIRST_WAIT
        with suppress(LedgerFault):
            await self._of.ledger.write(self._note_start)
        while True:
            self._heard_since = self._warning = None
            self._is_steady = False
            error = await self._listen()
            if self._is_steady:
                wait, self._failing_since = _FIRST_WAIT, None
            self._failing_since = self._failing_since or self._of.now()
            why = Problem(code=error.code, message=self._mask(error.message))
            with suppress(LedgerFault):
                await self._of.ledger.write(partial(self._note, why))
            is_lasting = error.code in LASTING
            asked = (error.data or {}).get("wait")
            least = asked if isinstance(asked, int | float) else _WAIT_FOR_OWNER * is_lasting
            await asyncio.sleep(max(wait, least))
            wait = min(2 * wait, _LONGEST_WAIT)

    async def store(self, heard: Sequence[Heard] = (), cursor: str | None = None) -> None:
        self._answered.set()
        is_first, moves = self._heard_since is None, cursor not in (None, self._cursor)
        settles = not self._is_steady and self._awake_for(self._heard_since) >= _STEADY_AFTER
        if not (heard or moves or is_first or settles):
            return

        def write(tx: Transaction) -> None:
            if not self._of.is_ours(tx):
                raise cannot_listen("Another host has taken over.")
            channels, now = self._of.channels.listening_on(self._account), self._of.now()
            # Whoever is pairing is not allowed yet, and may have gone on to say more.
            codes = [it.pairing for it in channels if it.pairing]
            pairing = {it.sender for it in heard if any(code.is_in(it, now) for code in codes)}
            pairing |= {
                it.heard.sender for it in tx.inbox.waiting(100 * bool(codes)) if it.heard.text
            }
            for it in heard:
                is_wanted = it.sender in pairing or any(one.allows(it.sender) for one in channels)
                tx.inbox.add(
                    self._account, self._masked(it) if is_wanted else it.without_words(), now
                )
            if moves and cursor is not None:
                tx.listeners.keep_cursor(self._account, cursor)
            if is_first:
                self._note(None, tx)
            if settles:
                Alerts(tx, self._of.routes, now).about_listener(self._account, None)

        await self._of.ledger.write(write)
        self._cursor = cursor if moves else self._cursor
        self._heard_since = self._heard_since or self._of.now()
        self._is_steady |= settles

    async def warn(self, trouble: str | None) -> None:
        self._warning = trouble and self._mask(trouble)
        await self._of.ledger.write(partial(self._note, None))

    def _masked(self, heard: Heard) -> Heard:
        """People paste tokens into chats, and a ledger's files keep even what was erased."""
        mask = Masker([*self._of.channels.secret_values(), *self._of.secrets.every_value()])
        return heard.model_copy(update={"text": mask(heard.text), "quoted": mask(heard.quoted)})

    async def _listen(self) -> WakefulError:
        """Gives the reason that it ended."""
        bots, channel = self._of.bots, self._channel
        try:
            self._cursor = await self._of.ledger.read(lambda tx: tx.listeners.cursor(self._account))
            limit = await bots.deaf_after(channel)
            listening = asyncio.create_task(bots.listen(channel, self._homes, self._cursor, self))
            deaf = asyncio.create_task(self._until_silent_for(limit))
            try:
                done, _ = await asyncio.wait([listening, deaf], return_when=asyncio.FIRST_COMPLETED)
            finally:
                listening.cancel()
                deaf.cancel()
                await asyncio.wait([listening])
            if listening not in done:
                why = f"It was connected, but the service gave no answer for {limit:g} s."
                return WakefulError("listener_deaf", why)
            listening.result()
        except WakefulError as error:
            return error
        except Exception:
            log.exception("The listener of %s broke", channel.name)
            return cannot_listen("Wakeful itself failed. See its log.")
        return cannot_listen("The service closed the connection.")

    async def _until_silent_for(self, seconds: float) -> None:
        with suppress(TimeoutError):
            while True:
                self._answered.clear()
                await asyncio.wait_for(self._answered.wait(), seconds)

    def _awake_for(self, since: datetime | None) -> timedelta:
        """Time asleep does not count, or a laptop would raise an alert each time that it woke."""
        now = self._of.now()
        return now - max(since or now, self._of.clock.awake_since)

    def _is_being_set_up(self, now: datetime) -> bool:
        """Whoever has just mistyped a token is looking at the refusal, and needs no alert yet."""
        added = self._channel.created_at
        return self._heard_since is None and added is not None and now - added < _STEADY_AFTER

    def _note_start(self, tx: Transaction) -> None:
        if self._of.is_ours(tx):
            was, of = tx.listeners.health(self._account), self._of
            tx.listeners.note_health(self._account, Health.starting(was, of.host, of.now()))

    def _note(self, why: Problem | None, tx: Transaction) -> None:
        if not self._of.is_ours(tx):
            return
        was, now = tx.listeners.health(self._account), self._of.now()
        health = Health.after(was, why, self._of.host, now)
        health.warning = self._warning
        if why and (was is None or was.is_listening or was.is_starting or was.trouble != why):
            log.warning("The channel %s is not listening. %s", self._channel.name, why.message)
        tx.listeners.note_health(self._account, health)
        is_urgent = health.is_refused and not self._is_being_set_up(now)
        if why and (is_urgent or self._awake_for(self._failing_since) >= _ALERT_AFTER):
            Alerts(tx, self._of.routes, now).about_listener(self._account, why.message)

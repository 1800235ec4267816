"""Bringing other hosts' confined runs into this host's journal.

Hosts may share a disk. A script that a run planted through one must wait for approval on all.
"""

import asyncio
import json
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from wakeful.config.home import Home, write_private
from wakeful.engine.clock import Clock
from wakeful.engine.cluster import Cluster
from wakeful.engine.identity import Identity
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.fleet.files import Span
from wakeful.ledger.fleet.transaction import FleetReader, FleetTransaction
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader
from wakeful.sandbox.changes.journal import CHECK, UNDO, Journal
from wakeful.sandbox.changes.store import key_of

_AT_ONCE = 10_000
_LONGEST_WORK, _LEASE = timedelta(minutes=10), timedelta(minutes=15)
_TICK = timedelta(milliseconds=20)  # The clock that stamps files is coarse, and lags.


class Journals:
    def __init__(
        self, identity: Identity, home: Home, ledger: Ledger, clock: Clock, cluster: Cluster
    ) -> None:
        self._name, self._ledger, self._clock, self._cluster = identity.name, ledger, clock, cluster
        self._journal = Journal(home)
        self._state_file = Path(home.path("fleet-spans.json"))
        self._lock = asyncio.Lock()
        self._last = 0
        self._leased: dict[str, datetime] = {}
        self._open: dict[int, str] = {}
        with suppress(FileNotFoundError, ValueError):
            # From the first that was still open, since a host ends all spans as it starts.
            self._last = json.loads(self._state_file.read_bytes())

    async def announce(self, run_id: str, folders: list[str]) -> None:
        """Tell the other hosts which folders a confined run is about to write in."""
        if run_id.startswith(CHECK) or run_id.endswith(UNDO):
            await self._lease(run_id, folders)
            return
        await self._ledger.write_with_retry(
            lambda tx: FleetTransaction(tx).spans.add(
                run_id, self._name, folders, self._clock.now()
            )
        )

    async def _lease(self, name: str, folders: list[str]) -> None:
        """For work that has no row in the ledger to say when it ends, and may come each second."""
        now = self._clock.now()
        due = [it for it in folders if self._leased.get(it, now) < now + _LONGEST_WORK]
        span = (_nanoseconds(now - _TICK), _nanoseconds(now + _LEASE), name)
        for folder in due:
            await asyncio.to_thread(self._journal.lease, key_of(self._name), folder, span)
        if due:
            await self._cluster.share_files()
            self._leased |= dict.fromkeys(due, now + _LEASE)

    async def catch_up(self) -> None:
        """Enter the other hosts' spans. A ledger fault is waited out, not raised."""
        async with self._lock:
            while True:
                try:
                    spans = await self._ledger.read(self._new_spans)
                except LedgerFault:
                    await asyncio.sleep(1)
                    continue
                if {it.seq: it.is_open for it in spans} != dict.fromkeys(self._open, True):
                    await asyncio.to_thread(self._enter, spans)
                if len(spans) < _AT_ONCE:
                    return

    def _new_spans(self, tx: Reader) -> list[Span]:
        spans = FleetReader(tx).spans
        return spans.of_others(self._name, self._last, list(self._open), _AT_ONCE)

    def _enter(self, spans: list[Span]) -> None:
        now = self._clock.now()
        for deleted in self._open.keys() - {span.seq for span in spans}:
            self._journal.end(self._open.pop(deleted), _nanoseconds(now))
        for span in spans:
            if span.seq not in self._open:
                name = self._open[span.seq] = f"{span.run_id}.{span.seq}"
                self._journal.begin(name, span.folders, _nanoseconds(span.since - _TICK))
            if not span.is_open:
                self._journal.end(self._open.pop(span.seq), _nanoseconds(span.finished_at or now))
            self._last = max(self._last, span.seq)
        write_private(
            str(self._state_file), json.dumps(min(self._open, default=self._last + 1) - 1)
        )


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000) * 10**6

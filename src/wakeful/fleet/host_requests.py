"""Asking another host for what only it can do. The ledger carries the request and the reply."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from wakeful.domain.types import new_id
from wakeful.engine.clock import Clock
from wakeful.engine.identity import Identity
from wakeful.errors import WakefulError
from wakeful.fleet.maintenance import repeat
from wakeful.ledger.fleet.hosts import REQUESTS
from wakeful.ledger.fleet.transaction import FleetReader, FleetTransaction
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader, Transaction

_LOOK_AGAIN = 1.0
_TAKEN_WITHIN = timedelta(seconds=30)

Answer = Callable[[str], Awaitable[str]]


@dataclass
class HostRequests:
    identity: Identity
    ledger: Ledger
    clock: Clock

    async def ask(self, host: str, request: str) -> str:
        request_id = new_id("request")

        def send(tx: Transaction) -> int | None:
            fleet = FleetTransaction(tx)
            fleet.requests.add(request_id, host, request, self.clock.now())
            return found.worker if (found := fleet.hosts.all().get(host)) else None

        def answered(tx: Reader) -> str | None:
            fleet = FleetReader(tx)
            reply, found = fleet.requests.reply(request_id), fleet.hosts.all().get(host)
            there = found and found.worker == worker and found.state(self.clock.now()) != "silent"
            if reply is None and not there:
                raise WakefulError(
                    "host_unreachable",
                    "Only the host {host} can do that, and it does not answer. It may have begun. "
                    "See `wakeful fleet status`.",
                    host=host,
                )
            return reply

        worker = await self.ledger.write(send)
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_AGAIN):
                        return await self.ledger.until(request_id, answered)
        finally:
            await self.ledger.write(lambda tx: FleetTransaction(tx).requests.remove(request_id))

    async def serve(self, answer: Answer) -> None:
        async def run(request_id: str, request: str) -> None:
            reply = await answer(request)
            await self.ledger.write_with_retry(
                lambda tx: FleetTransaction(tx).requests.answer(request_id, reply)
            )

        async def look() -> None:
            ledger, ours = self.ledger, (self.identity.name, self.clock.now() - _TAKEN_WITHIN)
            if await ledger.read(lambda tx: FleetReader(tx).requests.waiting(*ours)):
                taken = await ledger.write(lambda tx: FleetTransaction(tx).requests.take(*ours))
                for request in taken.items():
                    running.create_task(run(*request))

        async with asyncio.TaskGroup() as running:
            await repeat(self.ledger, look, None, REQUESTS)

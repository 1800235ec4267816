"""Asking another host for what only it can do. The ledger carries the question and the answer."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from wakeful.domain.types import new_id
from wakeful.engine.parts import Parts
from wakeful.errors import WakefulError
from wakeful.fleet.chores import repeat
from wakeful.ledger.fleet.errands import ERRANDS
from wakeful.ledger.fleet.transaction import FleetTransaction
from wakeful.ledger.transaction import Reader

_LOOK_AGAIN = 1.0
_TAKEN_WITHIN = timedelta(seconds=30)


async def ask(parts: Parts, host: str, request: str) -> str:
    errand_id, ledger = new_id("errand"), parts.ledger

    def send(tx: Reader) -> int | None:
        fleet = FleetTransaction(tx)
        fleet.errands.add(errand_id, host, request, parts.clock.now())
        return found.worker if (found := fleet.hosts.all().get(host)) else None

    def answered(tx: Reader) -> str | None:
        fleet = FleetTransaction(tx)
        reply, found = fleet.errands.reply(errand_id), fleet.hosts.all().get(host)
        there = found and found.worker == worker and found.state(parts.clock.now()) != "silent"
        if reply is None and not there:
            raise WakefulError(
                "host_unreachable",
                "Only the host {host} can do that, and it does not answer. It may have begun. See "
                "`wakeful fleet status`.",
                host=host,
            )
        return reply

    worker = await ledger.write(send)
    try:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_AGAIN):
                    return await ledger.until(errand_id, answered)
    finally:
        await ledger.write(lambda tx: FleetTransaction(tx).errands.remove(errand_id))


async def serve(parts: Parts, answer: Callable[[str], Awaitable[str]]) -> None:
    async def run(errand_id: str, request: str) -> None:
        reply = await answer(request)
        await parts.ledger.write_with_retry(
            lambda tx: FleetTransaction(tx).errands.answer(errand_id, reply)
        )

    async def look() -> None:
        ours = parts.name, parts.clock.now() - _TAKEN_WITHIN
        if await parts.ledger.read(lambda tx: FleetTransaction(tx).errands.waiting(*ours)):
            taken = await parts.ledger.write(lambda tx: FleetTransaction(tx).errands.take(*ours))
            for errand in taken.items():
                running.create_task(run(*errand))

    async with asyncio.TaskGroup() as running:
        await repeat(parts.ledger, look, None, ERRANDS)

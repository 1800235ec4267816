"""Loads all that chats need only once a channel listens, so that other hosts stay small."""

import asyncio
from contextlib import suppress
from importlib import import_module

from wakeful.config.channels import Channels
from wakeful.delivery.routes import Routes
from wakeful.engine.cluster import Cluster
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Transaction
from wakeful.processes.upgrade import whole_package
from wakeful.services import Services


async def listen(services: Services) -> None:
    channels, changed = services[Routes].channels, asyncio.Event()
    loop = asyncio.get_running_loop()
    channels.on_change = lambda: loop.call_soon_threadsafe(changed.set)
    while not channels.listening():
        with suppress(LedgerFault):
            await _forget_listeners(services[Ledger], services[Cluster], channels)
        await changed.wait()
        changed.clear()
    await asyncio.to_thread(_load)
    from wakeful.operations.chat.acting import Actor

    await services[Actor].run(changed)


async def _forget_listeners(ledger: Ledger, cluster: Cluster, channels: Channels) -> None:
    """The last channel that listened may have gone while this host was down."""

    def forget(tx: Transaction) -> None:
        if cluster.is_current(tx):
            tx.listeners.keep_only(list(channels.listening()))

    if await ledger.read(lambda tx: tx.listeners.accounts()):
        await ledger.write(forget)


def _load() -> None:
    with whole_package():
        import_module("wakeful.operations.chat.acting")

"""Loads all that chats need only once a channel listens, so that other hosts stay small."""

import asyncio
from importlib import import_module

from wakeful.delivery.routes import Routes
from wakeful.processes.upgrade import whole_package
from wakeful.services import Services


async def listen(services: Services) -> None:
    channels, changed = services[Routes].channels, asyncio.Event()
    loop = asyncio.get_running_loop()
    channels.on_change = lambda: loop.call_soon_threadsafe(changed.set)
    while not channels.listening():
        await changed.wait()
        changed.clear()
    await asyncio.to_thread(_load)
    from wakeful.operations.chat.acting import Actor

    await services[Actor].run(changed)


def _load() -> None:
    with whole_package():
        import_module("wakeful.operations.chat.acting")

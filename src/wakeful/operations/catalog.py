"""Loading the operations. A host starts with the everyday ones, and loads the rest on first use."""

import asyncio
from functools import cache
from importlib import import_module

from wakeful.operations.declare import OPERATIONS, Operation
from wakeful.operations.host import status  # noqa: F401
from wakeful.operations.tasks import authoring, inspection, lifecycle, runs  # noqa: F401
from wakeful.processes.upgrade import whole_package

_MODULES = {
    "tasks": "authoring lifecycle inspection calendar overview allowing runs undoing triggers "
    "comments",
    "drafting": "drafting",
    "taskfiles": "applying exporting importing templates",
    "agents": "workspaces sessions goals profiles skills memory records things reviews",
    "delivery": "channels deliveries",
    "chat": "pairing replies",
    "host": "status runtimes settings usage doctor secrets",
    "callers": "signing_in tokens",
    "devices": "pairing",
    "fleet": "hosts",
}


@cache
def all_operations() -> list[Operation]:
    """In the order in which help lists them."""
    with whole_package():
        order = [
            import_module(f"wakeful.operations.{package}.{name}").__name__
            for package, names in _MODULES.items()
            for name in names.split()
        ]
    return sorted(OPERATIONS.values(), key=lambda it: order.index(it.handler.__module__))


async def every_operation() -> list[Operation]:
    """`all_operations`, without holding up the event loop."""
    return await asyncio.to_thread(all_operations)


async def operation_named(name: str) -> Operation | None:
    if name not in OPERATIONS:
        await every_operation()
    return OPERATIONS.get(name)

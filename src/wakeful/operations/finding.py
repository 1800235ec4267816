"""Finding operations for a host, which starts with the everyday ones and loads the rest on use."""

import asyncio
from importlib import import_module

from wakeful.operations.declare import OPERATIONS, Operation
from wakeful.operations.host import status  # noqa: F401
from wakeful.operations.tasks import authoring, inspection, lifecycle, runs  # noqa: F401


async def every_operation() -> list[Operation]:
    catalog = await asyncio.to_thread(import_module, "wakeful.operations.catalog")
    return list(catalog.OPERATIONS)


async def operation_named(name: str) -> Operation | None:
    if name not in OPERATIONS:
        await every_operation()
    return OPERATIONS.get(name)

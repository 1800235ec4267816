"""Runtimes: what can do a task's work on this machine. Nothing here changes anything."""

import asyncio

from wakeful.domain.choices import Origin
from wakeful.domain.types import Model, Short, argument
from wakeful.operations.callers.origin import default_path
from wakeful.operations.declare import Call, Listing, Paged, operation
from wakeful.runtimes.description import Description
from wakeful.runtimes.registry import Runtimes


class ListRuntimes(Paged):
    origin: Origin | None = None


class NamedRuntime(Model):
    name: Short = argument("The runtime's name.", "NAME")
    origin: Origin | None = None


class RuntimeList(Listing):
    items: list[Description]


class RuntimeReply(Model):
    runtime: Description


@operation("runtime list", only_looks=True)
async def list_runtimes(call: Call, given: ListRuntimes, runtimes: Runtimes) -> RuntimeList:
    """List the runtimes, with which are installed and how to install the rest."""
    path = _path(call, given.origin)
    described = await asyncio.gather(*(runtimes.describe(it, path, ask=False) for it in runtimes))
    return RuntimeList.of_list(described, given)


@operation("runtime describe", "codex", fails=("runtime_unknown",), slow=True, only_looks=True)
async def describe(call: Call, given: NamedRuntime, runtimes: Runtimes) -> RuntimeReply:
    """Start a runtime and ask for its version, models and permission modes."""
    path = _path(call, given.origin)
    return RuntimeReply(runtime=await runtimes.describe(given.name.lower(), path, ask=True))


def _path(call: Call, origin: Origin | None) -> str:
    """A token that may only read must not choose which program is started."""
    return default_path(call, None if call.is_limited else origin)

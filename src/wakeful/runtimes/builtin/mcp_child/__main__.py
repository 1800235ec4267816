"""The MCP child's process. Its environment and working folder are the run's."""

import asyncio
import logging
from typing import Any

from wakeful.processes.serving import serve
from wakeful.runtimes.builtin.mcp_child.connection import Connection

connections: dict[str, Connection] = {}


async def connect(name: str, server: dict[str, Any], seconds: float) -> dict[str, Any]:
    connections[name] = Connection(server)
    return await connections[name].list_tools(seconds)


async def call(name: str, tool: str, arguments: dict[str, Any], seconds: float) -> dict[str, Any]:
    return await connections[name].call(tool, arguments, seconds)


async def close() -> None:
    await asyncio.gather(*(connection.close() for connection in connections.values()))


logging.disable()  # The library's log quotes addresses and parts of messages, which may be secret.
asyncio.run(serve({"connect": connect, "call": call, "close": close}))

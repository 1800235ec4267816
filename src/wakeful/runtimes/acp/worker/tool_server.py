"""The host's tools as an MCP server, on a socket that the agent reaches through the relay."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import closing, suppress
from typing import Any, cast

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from wakeful import __version__
from wakeful.runtimes.acp.wire import TOOL_SERVER, ToolAnswer, ToolSchema

_LONGEST_CALL = 32 * 1024 * 1024
_UP_FRONT = {"anthropic/alwaysLoad": True}  # Else Claude Code must search for them first.


async def serve_tools(
    socket: str, tools: list[ToolSchema], call: Callable[[str, Any], Awaitable[ToolAnswer]]
) -> asyncio.Server:
    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool["name"],
                    description=tool["description"],
                    input_schema=tool["parameters"],
                    _meta=_UP_FRONT,
                )
                for tool in tools
            ]
        )

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        answer = await call(params.name, params.arguments or {})
        return types.CallToolResult(
            content=[types.TextContent(text=answer["text"])], is_error=answer["failed"]
        )

    server: Server[Any] = Server(
        TOOL_SERVER, version=__version__, on_list_tools=list_tools, on_call_tool=call_tool
    )

    async def attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        file = cast(Any, _SocketFile(reader, writer))
        with closing(writer):
            async with stdio_server(file, file) as (read, write):
                await server.run(read, write, server.create_initialization_options())

    return await asyncio.start_unix_server(attend, socket, limit=_LONGEST_CALL)


class _SocketFile:
    """As much of a text file as the library's stdio transport uses."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def __aiter__(self) -> AsyncIterator[str]:
        with suppress(ConnectionError):
            async for line in self._reader:
                yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())

    async def flush(self) -> None:
        with suppress(ConnectionError):
            await self._writer.drain()

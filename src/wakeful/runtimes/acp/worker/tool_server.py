"""The tools that the host carries out, as MCP servers that the agent reaches through the relay."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, cast

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from wakeful import __version__
from wakeful.domain.tools import ToolSchema
from wakeful.runtimes.acp.wire import TOOL_SERVER, ToolAnswer
from wakeful.runtimes.acp.worker.pipes import PipeServer

Call = Callable[[str, Any], Awaitable[ToolAnswer]]

_MOST_UNREAD = 32 * 1024 * 1024
_UP_FRONT = {"anthropic/alwaysLoad": True}  # Else Claude Code must search for them first.


def serve_tools(folder: str, tools: dict[str, list[ToolSchema]], call: Call) -> PipeServer:
    """`tools` are by server."""
    servers = {name: _server(name, theirs, call) for name, theirs in tools.items()}

    async def attend(
        name: str, reader: asyncio.StreamReader, writer: asyncio.WriteTransport
    ) -> None:
        if server := servers.get(name):
            file = cast(Any, _PipeFile(reader, writer))
            async with stdio_server(file, file) as (read, write):
                await server.run(read, write, server.create_initialization_options())

    return PipeServer(folder, attend)


def _server(name: str, tools: list[ToolSchema], call: Call) -> Server[Any]:
    # The host knows a tool of the task's MCP servers as SERVER__TOOL.
    prefix = "" if name == TOOL_SERVER else f"{name}__"

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool["name"].removeprefix(prefix),
                    description=tool["description"],
                    input_schema=tool["parameters"],
                    _meta=_UP_FRONT if name == TOOL_SERVER else None,
                )
                for tool in tools
            ]
        )

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        answer = await call(prefix + params.name, params.arguments or {})
        return types.CallToolResult(
            content=[types.TextContent(text=answer["text"])], is_error=answer["failed"]
        )

    return Server(name, version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)


class _PipeFile:
    """As much of a text file as the library's stdio transport uses."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.WriteTransport) -> None:
        self._reader = reader
        self._writer = writer

    async def __aiter__(self) -> AsyncIterator[str]:
        async for line in self._reader:
            yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        if self._writer.get_write_buffer_size() > _MOST_UNREAD:
            self._writer.abort()
        if not self._writer.is_closing():
            self._writer.write(text.encode())

    async def flush(self) -> None:
        """The transport sends it as soon as it can."""

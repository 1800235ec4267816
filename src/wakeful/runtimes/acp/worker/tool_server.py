"""The tools that the host carries out, as MCP servers that the agent reaches through the relay."""

import asyncio
import os
import re
import stat
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, suppress
from io import FileIO
from typing import Any, cast

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from wakeful import __version__
from wakeful.domain.tools import ToolSchema
from wakeful.runtimes.acp.relay import LISTENER
from wakeful.runtimes.acp.wire import TOOL_SERVER, ToolAnswer

Handler = Callable[[str, asyncio.StreamReader, asyncio.WriteTransport], Awaitable[None]]
"""Serves one connection, given the name of the MCP server that it asks for."""

_CONNECTION_NAME = re.compile(rb"^(([\w-]+)\.[0-9a-f]{16})$", re.MULTILINE)
_LONGEST_LINE = 32 * 1024 * 1024
_MOST_CONNECTIONS = 100
Call = Callable[[str, Any], Awaitable[ToolAnswer]]

_MOST_UNREAD = 32 * 1024 * 1024
_UP_FRONT = {"anthropic/alwaysLoad": True}  # Else Claude Code must search for them first.


class PipeServer:
    """Accepts the relay's connections, which arrive as named pipes in one folder.

    The run can write in the folder, so it opens nothing there but pipes, and follows no link.
    """

    def __init__(self, folder: str, handle: Handler) -> None:
        self._folder, self._handle = folder, handle
        self._connections: set[asyncio.Task[None]] = set()
        os.mkfifo(os.path.join(folder, LISTENER), 0o600)
        self._listener = self._open(
            LISTENER, os.O_RDWR
        )  # As its own writer, it never reads an end.
        asyncio.get_running_loop().add_reader(self._listener, self._accept)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._listener)
        self._listener.close()
        for connection in self._connections:
            connection.cancel()

    def _accept(self) -> None:
        for name, server in _CONNECTION_NAME.findall(self._listener.read(1 << 16) or b""):
            if len(self._connections) < _MOST_CONNECTIONS:
                connection = asyncio.create_task(self._connect(name.decode(), server.decode()))
                self._connections.add(connection)
                connection.add_done_callback(self._connections.discard)

    async def _connect(self, name: str, server: str) -> None:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(_LONGEST_LINE)
        with suppress(OSError), ExitStack() as stack:
            down = stack.enter_context(self._open(f"{name}.down", os.O_WRONLY))
            up = stack.enter_context(self._open(f"{name}.up", os.O_RDONLY))
            writer, _ = await loop.connect_write_pipe(asyncio.Protocol, down)
            stack.callback(lambda: None if writer.is_closing() else writer.abort())
            protocol = asyncio.StreamReaderProtocol(reader)
            reading, _ = await loop.connect_read_pipe(lambda: protocol, up)
            stack.callback(reading.close)
            await self._handle(server, reader, writer)

    def _open(self, name: str, access: int) -> FileIO:
        path = os.path.join(self._folder, name)
        descriptor = os.open(path, access | os.O_NONBLOCK | os.O_NOFOLLOW)
        if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(f"{path} is not a pipe")
        return FileIO(descriptor, "w" if access == os.O_WRONLY else "r")


def serve_tools(folder: str, tools: dict[str, list[ToolSchema]], call: Call) -> PipeServer:
    """`tools` are by server."""
    servers = {name: _server(name, theirs, call) for name, theirs in tools.items()}

    async def handle(
        name: str, reader: asyncio.StreamReader, writer: asyncio.WriteTransport
    ) -> None:
        if server := servers.get(name):
            file = cast(Any, _PipeFile(reader, writer))
            async with stdio_server(file, file) as (read, write):
                await server.run(read, write, server.create_initialization_options())

    return PipeServer(folder, handle)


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

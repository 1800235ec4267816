"""The worker's end of the relay: connections that arrive as named pipes in one folder."""

import asyncio
import os
import re
import stat
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from io import FileIO

from wakeful.runtimes.acp.relay import DOOR

Attend = Callable[[str, asyncio.StreamReader, asyncio.WriteTransport], Awaitable[None]]
"""Serves one connection, given the name of the MCP server that it asks for."""

_KNOCK = re.compile(rb"^(([\w-]+)\.[0-9a-f]{16})$", re.MULTILINE)
_LONGEST_LINE = 32 * 1024 * 1024
_MOST_CONNECTIONS = 100


class PipeServer:
    """The run can write in the folder, so it opens nothing there but pipes, and follows no link."""

    def __init__(self, folder: str, attend: Attend) -> None:
        self._folder, self._attend = folder, attend
        self._connections: set[asyncio.Task[None]] = set()
        os.mkfifo(os.path.join(folder, DOOR), 0o600)
        self._door = self._open(DOOR, os.O_RDWR)  # As its own writer, it never reads an end.
        asyncio.get_running_loop().add_reader(self._door, self._answer)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._door)
        self._door.close()
        for connection in self._connections:
            connection.cancel()

    def _answer(self) -> None:
        for name, server in _KNOCK.findall(self._door.read(1 << 16) or b""):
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
            await self._attend(server, reader, writer)

    def _open(self, name: str, access: int) -> FileIO:
        path = os.path.join(self._folder, name)
        descriptor = os.open(path, access | os.O_NONBLOCK | os.O_NOFOLLOW)
        if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(f"{path} is not a pipe")
        return FileIO(descriptor, "w" if access == os.O_WRONLY else "r")

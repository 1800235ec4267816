"""The worker process. Each run has its own connection, which no other run's agent can reach."""

import asyncio
from dataclasses import dataclass
from typing import Any

from acp import RequestError

from wakeful.domain.tools import ToolSchema
from wakeful.processes.serving import serve
from wakeful.runtimes.acp.wire import Event, Fault, ToolAnswer
from wakeful.runtimes.acp.worker.client import Client, Unsupported, say_error
from wakeful.runtimes.acp.worker.tool_server import PipeServer, serve_tools
from wakeful.runtimes.acp.worker.transcript import HostPipe


@dataclass
class _Connection:
    host: HostPipe
    client: Client
    tools: PipeServer | None = None


class Worker:
    """What the host calls. A `key` may name a connection that has closed, or was never here."""

    def __init__(self) -> None:
        self._connections: dict[str, _Connection] = {}

    async def warm(self) -> None:
        """Being called is enough: by then the libraries are loaded."""

    async def open(
        self,
        key: str,
        servers: list[dict[str, Any]],
        folder: str,
        tools: dict[str, list[ToolSchema]],
    ) -> None:
        host = HostPipe()
        mine = self._connections[key] = _Connection(host, Client(host, servers, [*tools]))

        async def call(name: str, arguments: object) -> ToolAnswer:
            mine.client.transcript.end_message()
            answer: ToolAnswer = await host.ask("tool", [name, arguments])
            return answer

        if tools:
            try:
                mine.tools = serve_tools(folder, tools, call)
            except OSError as error:
                host.notify("fault", Fault(cause="pipe", words=str(error), code=None))

    async def request(self, key: str, method: str, params: dict[str, Any]) -> None:
        """The reply is an event, so that it comes after all that the agent said before it."""
        if mine := self._connections.get(key):
            try:
                mine.host.notify("done", await getattr(mine.client, method)(**params))
            except Exception as error:
                mine.host.notify("fault", _fault(error))

    async def listen(self, key: str) -> list[Event] | None:
        return await self._connections[key].host.events() if key in self._connections else None

    async def receive(self, key: str, messages: list[dict[str, Any] | None]) -> None:
        if mine := self._connections.get(key):
            for message in messages:
                mine.host.incoming.put_nowait(message)

    async def answer(self, key: str, number: int, answer: object) -> None:
        if mine := self._connections.get(key):
            mine.host.answer(number, answer)

    async def close(self, key: str) -> None:
        if mine := self._connections.pop(key, None):
            if mine.tools:
                mine.tools.close()
            await mine.client.connection.close()


def _fault(error: Exception) -> Fault:
    match error:
        case Unsupported():
            return error.fault
        case RequestError():
            return Fault(cause="refused", words=say_error(error), code=error.code)
        case ConnectionError():
            return Fault(cause="gone", words="", code=None)
    return Fault(
        cause="garbled", words=f"a reply was malformed ({type(error).__name__})", code=None
    )


worker = Worker()
methods = ("warm", "open", "request", "listen", "receive", "answer", "close")
asyncio.run(serve({name: getattr(worker, name) for name in methods}))

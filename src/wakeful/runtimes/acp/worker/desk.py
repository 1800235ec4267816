"""The worker's methods. Each run has a seat, and nothing that its agent says reaches another."""

from dataclasses import dataclass
from typing import Any

from acp import RequestError

from wakeful.domain.tools import ToolSchema
from wakeful.runtimes.acp.wire import Event, Fault, ToolAnswer
from wakeful.runtimes.acp.worker.client import Client, Unable, say_error
from wakeful.runtimes.acp.worker.line import Line
from wakeful.runtimes.acp.worker.pipes import PipeServer
from wakeful.runtimes.acp.worker.tool_server import serve_tools


@dataclass
class _Seat:
    line: Line
    client: Client
    tools: PipeServer | None = None


class Desk:
    """A call may come for a seat that has closed, or that an earlier worker had."""

    def __init__(self) -> None:
        self._seats: dict[str, _Seat] = {}

    async def warm(self) -> None:
        """Being called is enough: by then the libraries are loaded."""

    async def open(
        self,
        seat: str,
        servers: list[dict[str, Any]],
        folder: str,
        tools: dict[str, list[ToolSchema]],
    ) -> None:
        line = Line()
        mine = self._seats[seat] = _Seat(line, Client(line, servers, [*tools]))

        async def call(name: str, arguments: object) -> ToolAnswer:
            mine.client.transcript.end_message()
            answer: ToolAnswer = await line.ask("tool", [name, arguments])
            return answer

        if tools:
            try:
                mine.tools = serve_tools(folder, tools, call)
            except OSError as error:
                line.tell("fault", Fault(cause="pipe", words=str(error), code=None))

    async def request(self, seat: str, method: str, params: dict[str, Any]) -> None:
        """The reply is an event, so that it comes after all that the agent said before it."""
        if mine := self._seats.get(seat):
            try:
                mine.line.tell("done", await getattr(mine.client, method)(**params))
            except Exception as error:
                mine.line.tell("fault", _fault(error))

    async def listen(self, seat: str) -> list[Event] | None:
        return await self._seats[seat].line.events() if seat in self._seats else None

    async def hear(self, seat: str, messages: list[dict[str, Any] | None]) -> None:
        if mine := self._seats.get(seat):
            for message in messages:
                mine.line.heard.put_nowait(message)

    async def answer(self, seat: str, number: int, answer: object) -> None:
        if mine := self._seats.get(seat):
            mine.line.answer(number, answer)

    async def close(self, seat: str) -> None:
        if mine := self._seats.pop(seat, None):
            if mine.tools:
                mine.tools.close()
            await mine.client.connection.close()


def _fault(error: Exception) -> Fault:
    match error:
        case Unable():
            return error.fault
        case RequestError():
            return Fault(cause="refused", words=say_error(error), code=error.code)
        case ConnectionError():
            return Fault(cause="gone", words="", code=None)
    return Fault(
        cause="garbled", words=f"a reply was malformed ({type(error).__name__})", code=None
    )

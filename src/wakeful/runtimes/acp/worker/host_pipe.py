"""One run's messages to and from the host, which holds the agent's stdin and stdout."""

import asyncio
import itertools
import json
from typing import Any

from wakeful.runtimes.acp.wire import Event


class HostPipe:
    """Carries events to the host in order. It is also the ACP library's Transport."""

    def __init__(self) -> None:
        self.incoming: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self._events: list[Event] = []
        self._news = asyncio.Event()
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}

    def notify(self, kind: Any, body: object, number: int | None = None) -> None:
        self._events.append(Event(kind=kind, body=body, number=number))
        self._news.set()

    async def ask(self, kind: Any, body: object) -> Any:
        number = next(self._numbers)
        self._asked[number] = asyncio.get_running_loop().create_future()
        self.notify(kind, body, number)
        try:
            return await self._asked[number]
        finally:
            del self._asked[number]

    def answer(self, number: int, answer: object) -> None:
        if (asked := self._asked.get(number)) and not asked.done():
            asked.set_result(answer)

    async def events(self) -> list[Event]:
        await self._news.wait()
        self._news.clear()
        events, self._events = self._events, []
        return events

    async def send(self, message: dict[str, Any]) -> None:
        self.notify("write", json.dumps(message))

    async def receive(self) -> dict[str, Any] | None:
        return await self.incoming.get()

    async def close(self) -> None:
        self.incoming.put_nowait(None)

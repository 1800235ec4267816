"""The host's hold on one agent: its process in the run's scope, and its seat at the worker."""

import asyncio
import secrets
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from wakeful.domain.tools import ToolSchema
from wakeful.processes.peer import PeerGone
from wakeful.processes.resident import Resident
from wakeful.processes.scope import Spawner
from wakeful.runtimes.acp import faults
from wakeful.runtimes.acp.agents import Agent
from wakeful.runtimes.acp.process import AgentProcess
from wakeful.runtimes.acp.wire import Ending, Event, Opened

WORKER = "wakeful.runtimes.acp.worker"
START_SECONDS = 60.0
_RELAY = str(Path(__file__).with_name("relay.py"))

Listener = Callable[[Event], Awaitable[object] | None]
"""Hears an event. For one that asks something, it gives the answer to wait for."""


class Link:
    def __init__(self, worker: Resident, agent: Agent, listener: Listener | None = None) -> None:
        self._worker = worker
        self._agent = agent
        self._listener = listener
        self._seat = secrets.token_hex(8)
        self._process = AgentProcess()
        self._events: deque[Event] = deque()
        self._chores: set[asyncio.Task[None]] = set()
        self._broke: BaseException | None = None

    @asynccontextmanager
    async def connected(
        self,
        spawner: Spawner,
        program: str,
        env: Mapping[str, str],
        cwd: str,
        servers: Sequence[dict[str, Any]] = (),
        tools: Mapping[str, Sequence[ToolSchema]] = {},
        folder: str = "",
    ) -> AsyncIterator[None]:
        """The agent starts `servers` itself, and reaches `tools` through pipes in `folder`."""
        agent = self._agent
        try:
            # Before the worker, so that a cold one loads while the agent does.
            await self._process.start(spawner, [program, *agent.args], env, cwd)
        except OSError as error:
            what = f"could not start {program}: {error.strerror}"
            raise faults.broken(agent, self._process, "runtime_crashed", what) from None
        try:
            servers = [*(_relay(folder, name) for name in tools), *servers]
            await self._call("open", servers=servers, folder=folder, tools=tools)
            self._in_background(self._forward())
            yield
            await self._process.dismiss()
        except PeerGone as gone:
            message = f"Wakeful's worker for external agents ended. {gone}. Run the task again."
            raise faults.AgentError("worker_crashed", message) from None
        finally:
            self._process.detach()
            for chore in self._chores:
                chore.cancel()
            self._worker.cast("close", {"seat": self._seat})

    async def start(
        self,
        cwd: str,
        resume: str | None = None,
        model: str | None = None,
        mode: str | None = None,
        effort: str | None = None,
    ) -> Opened:
        try:
            async with asyncio.timeout(START_SECONDS):
                opened: Opened = await self._request(
                    "start", cwd=cwd, resume=resume, model=model, mode=mode, effort=effort
                )
        except TimeoutError:
            what = f"was not ready after {START_SECONDS:g} seconds"
            raise faults.broken(self._agent, self._process, "runtime_hung", what) from None
        return opened

    async def prompt(self, text: str) -> Ending:
        ending: Ending = await self._request("prompt", text=text)
        return ending

    async def _request(self, method: str, **params: object) -> Any:
        self._worker.cast("request", {"seat": self._seat, "method": method, "params": params})
        while True:
            event = await self._next_event()
            if event["kind"] == "done":
                return event["body"]
            if event["kind"] == "fault":
                raise faults.explain(self._agent, self._process, event["body"])
            if event["kind"] == "write":
                self._process.write(event["body"])
            elif self._listener and (answer := self._listener(event)):
                self._in_background(self._answer(event["number"], answer))

    async def _next_event(self) -> Event:
        if not self._events:
            events = await self._call("listen")
            if self._broke or events is None:
                raise self._broke or PeerGone("It was replaced")
            self._events += events
        return self._events.popleft()

    async def _forward(self) -> None:
        while True:
            await self._call("hear", messages=await self._process.messages())

    async def _answer(self, number: int | None, answer: Awaitable[object]) -> None:
        await self._call("answer", number=number, answer=await answer)

    async def _call(self, name: str, **params: object) -> Any:
        return await self._worker.call(name, {"seat": self._seat, **params})

    def _in_background(self, chore: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(chore)
        self._chores.add(task)
        task.add_done_callback(self._chore_ended)

    def _chore_ended(self, task: asyncio.Task[None]) -> None:
        """One that fails must fail the request too, or the agent would wait on it for ever."""
        self._chores.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._broke = error
            self._worker.cast("close", {"seat": self._seat})


def _relay(folder: str, server: str) -> dict[str, Any]:
    """Over stdio, which every agent must take, and which no proxy setting can divert."""
    arguments = ["-I", "-S", _RELAY, folder, server]
    return {"name": server, "command": sys.executable, "args": arguments, "env": []}

"""The host's hold on the worker: started when needed, ended when idle."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, cast

from wakeful.config.models import Endpoint
from wakeful.errors import WakefulError
from wakeful.processes.environment import child_environment
from wakeful.processes.scope import Scope, Supervisor
from wakeful.runtimes.builtin.peer import Peer, PeerGone
from wakeful.runtimes.builtin.wire import Fault, Question, Reply

log = logging.getLogger(__name__)

IDLE_SECONDS = 60.0
_QUIET = {"PYDANTIC_AI_NO_BANNER": "1", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}


class WorkerLink:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._current: tuple[Peer, Scope] | None = None
        self._calls = 0
        self._idle_timer: asyncio.TimerHandle | None = None
        self._chores: set[asyncio.Task[None]] = set()
        self._closed = False

    async def ask(self, endpoint: Endpoint, question: Question) -> Reply | Fault:
        return cast(Reply | Fault, await self._call("ask", endpoint, question))

    def warm(self, endpoint: Endpoint, question: Question) -> None:
        """Have the worker pay now for all that makes its first request slow."""
        self._in_background(self._warm(endpoint, question))

    async def close(self) -> None:
        self._closed = True
        self._retire()
        await asyncio.gather(*self._chores)

    async def _warm(self, endpoint: Endpoint, question: Question) -> None:
        try:
            await self._call("warm", endpoint, question)
        except WakefulError as error:
            log.debug("The worker was not warmed: %s", error.code)  # A run will say why.

    async def _call(self, method: str, endpoint: Endpoint, question: Question) -> object:
        self._stop_idle_timer()
        self._calls += 1
        try:
            params = {"endpoint": vars(endpoint), "question": question}
            return await self._peer().call(method, params)
        except PeerGone as error:
            raise WakefulError(
                "worker_crashed",
                "The worker that talks to models ended during a request. The next run starts a new "
                f"one; if this repeats, check the machine's free memory. {error}",
            ) from None
        finally:
            self._calls -= 1
            if self._calls == 0 and self._current:
                self._idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._retire)

    def _peer(self) -> Peer:
        if self._closed:
            raise PeerGone("The host is stopping")
        if self._current and self._current[0].gone:
            self._retire()
        if self._current is None:
            scope = self._supervisor.scope()
            env = child_environment(granted=_QUIET)
            self._current = Peer(scope, "wakeful.runtimes.builtin.worker", env), scope
        return self._current[0]

    def _retire(self) -> None:
        self._stop_idle_timer()
        if self._current:
            self._in_background(_end(*self._current))
            self._current = None

    def _stop_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    def _in_background(self, chore: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(chore)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)


async def _end(peer: Peer, scope: Scope) -> None:
    await peer.detach()
    await scope.close()

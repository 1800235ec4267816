"""A child that keeps a heavy library out of the host: started when needed, ended when idle."""

import asyncio
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from typing import Any

from wakeful.processes.environment import child_environment
from wakeful.processes.peer import Hear, Peer, PeerGone
from wakeful.processes.scope import Scope, Supervisor

IDLE_SECONDS = 60.0


class Resident:
    """`module` answers with `processes.serving.serve`."""

    def __init__(
        self, supervisor: Supervisor, module: str, env: Mapping[str, str] | None = None
    ) -> None:
        self._supervisor = supervisor
        self._module = module
        self._env = env
        self._current: tuple[Peer, Scope] | None = None
        self._calls = 0
        self._idle_timer: asyncio.TimerHandle | None = None
        self._chores: set[asyncio.Task[None]] = set()
        self._closed = False

    async def call(self, method: str, params: Mapping[str, object], hear: Hear = None) -> Any:
        """Raises PeerGone if the child ends first. The next call starts a new one."""
        self._stop_idle_timer()
        self._calls += 1
        try:
            return await self._peer().call(method, params, hear)
        finally:
            self._calls -= 1
            if self._calls == 0 and self._current:
                self._idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._retire)

    def cast(self, method: str, params: Mapping[str, object]) -> None:
        """A call that nobody waits for, such as one to warm up."""

        async def call() -> None:
            with suppress(PeerGone):
                await self.call(method, params)

        self._in_background(call())

    async def close(self) -> None:
        self._closed = True
        self._retire()
        await asyncio.gather(*self._chores)

    def _peer(self) -> Peer:
        if self._closed:
            raise PeerGone("The host is stopping")
        if self._current and self._current[0].gone:
            self._retire()
        if self._current is None:
            scope = self._supervisor.scope()
            self._current = Peer(scope, self._module, child_environment(granted=self._env)), scope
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

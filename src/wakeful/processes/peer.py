"""The host's side of a child process that answers calls, one line of JSON each way."""

import asyncio
import itertools
import json
import sys
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from subprocess import PIPE
from typing import Any

from wakeful.processes.environment import child_environment
from wakeful.processes.scope import Child, Scope, Spawner, Supervisor, say_exit
from wakeful.processes.upgrade import require_compatible_child

_STDERR_KEPT = 2000
OnNews = Callable[[Any], None] | None

IDLE_SECONDS = 60.0


class PeerGone(Exception):
    """The child ended, or never started, with a call unanswered."""


class Peer:
    """Sends {id, method, params} or {cancel: id}, and receives {id, news} and {id, answer}."""

    def __init__(
        self, scope: Spawner, module: str, env: Mapping[str, str], cwd: str | None = None
    ) -> None:
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._on_news: dict[int, OnNews] = {}
        self._child: Child | None = None
        self._unsent = b""
        self._unread = bytearray()
        self._stderr = b""
        self._task = asyncio.create_task(self._run(scope, module, env, cwd))

    @property
    def gone(self) -> bool:
        return self._task.done()

    async def call(self, method: str, params: Mapping[str, object], hear: OnNews = None) -> Any:
        if self.gone:
            raise PeerGone("It had already ended")
        number = next(self._ids)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._on_news[number] = hear
        self._send({"id": number, "method": method, "params": params})
        try:
            return await answer
        except asyncio.CancelledError:
            self._send({"cancel": number})
            raise
        finally:
            del self._waiting[number], self._on_news[number]

    async def detach(self) -> None:
        """Stop listening. The process itself ends with its scope."""
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(
        self, scope: Spawner, module: str, env: Mapping[str, str], cwd: str | None
    ) -> None:
        cause = "It was stopped"
        try:
            require_compatible_child()
            # -E and -P: neither a task's PYTHONPATH nor its workspace may shadow our modules.
            self._child = await scope.spawn(
                [sys.executable, "-E", "-P", "-X", "utf8", "-m", module],
                env=env,
                cwd=cwd,
                stdout=self._on_stdout,
                stderr=self._keep_stderr,
                stdin=PIPE,
            )
            self._child.write(self._unsent)
            self._unsent = b""
            cause = say_exit(await self._child.wait())
            if stderr := self._stderr.decode(errors="replace").strip():
                cause += f": {stderr}"
        except OSError as error:
            cause = f"It could not start: {error}"
        finally:
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_exception(PeerGone(cause))

    def _send(self, message: Mapping[str, object]) -> None:
        line = json.dumps(message).encode() + b"\n"
        if self._child:
            self._child.write(line)
        else:
            self._unsent += line

    def _on_stdout(self, data: bytes) -> None:
        self._unread += data
        if b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            # Anything else was printed by a start-up hook, before the child took its stdout.
            for message in (json.loads(line) for line in lines if line.startswith(b'{"id"')):
                answer = self._waiting.get(message["id"])
                if "news" in message:
                    if hear := self._on_news.get(message["id"]):
                        hear(message["news"])
                elif answer and not answer.done():
                    answer.set_result(message["answer"])

    def _keep_stderr(self, data: bytes) -> None:
        self._stderr += data
        if len(self._stderr) > _STDERR_KEPT:
            # Whole lines only: half of a secret could not be masked.
            self._stderr = self._stderr[-_STDERR_KEPT:].partition(b"\n")[2]


class OnDemandPeer:
    """A child that keeps a heavy library out of the host: started on demand, ended when idle.

    `module` answers with `processes.serving.serve`.
    """

    def __init__(
        self, supervisor: Supervisor, module: str, env: Mapping[str, str] | None = None
    ) -> None:
        self._supervisor = supervisor
        self._module = module
        self._env = env
        self._current: tuple[Peer, Scope] | None = None
        self._calls = 0
        self._idle_timer: asyncio.TimerHandle | None = None
        self._stays_until = 0.0
        self._background: set[asyncio.Task[None]] = set()
        self._closed = False

    async def call(self, method: str, params: Mapping[str, object], hear: OnNews = None) -> Any:
        """Raises PeerGone if the child ends first. The next call starts a new one."""
        self._stop_idle_timer()
        self._calls += 1
        try:
            return await self._peer().call(method, params, hear)
        finally:
            self._calls -= 1
            self._start_idle_timer()

    def stay(self, seconds: float) -> None:
        """Do not end for idleness within this time. It starts no child."""
        self._stays_until = asyncio.get_running_loop().time() + seconds
        self._start_idle_timer()

    def cast(self, method: str, params: Mapping[str, object]) -> None:
        """A call that nobody waits for, such as one to warm up."""

        async def call() -> None:
            with suppress(PeerGone):
                await self.call(method, params)

        self._in_background(call())

    async def close(self) -> None:
        self._closed = True
        self._stop_child()
        await asyncio.gather(*self._background)

    def _peer(self) -> Peer:
        if self._closed:
            raise PeerGone("The host is stopping")
        if self._current and self._current[0].gone:
            self._stop_child()
        if self._current is None:
            scope = self._supervisor.scope()
            self._current = Peer(scope, self._module, child_environment(granted=self._env)), scope
        return self._current[0]

    def _stop_child(self) -> None:
        self._stop_idle_timer()
        if self._current:
            self._in_background(_end(*self._current))
            self._current = None

    def _start_idle_timer(self) -> None:
        self._stop_idle_timer()
        if self._calls == 0 and self._current:
            loop = asyncio.get_running_loop()
            at = max(loop.time() + IDLE_SECONDS, self._stays_until)
            self._idle_timer = loop.call_at(at, self._stop_child)

    def _stop_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)


async def _end(peer: Peer, scope: Scope) -> None:
    await peer.detach()
    await scope.close()

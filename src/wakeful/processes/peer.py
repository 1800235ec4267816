"""A child process that answers calls, one line of JSON each way."""

import asyncio
import itertools
import json
import sys
from collections.abc import Callable, Mapping
from subprocess import PIPE
from typing import Any

from wakeful.processes.scope import Child, Spawner, say_exit
from wakeful.processes.upgrade import require_compatible_child

_STDERR_KEPT = 2000
Hear = Callable[[Any], None] | None


class PeerGone(Exception):
    """The child ended, or never started, with a call unanswered."""


class Peer:
    """Sends {id, method, params} or {cancel: id}, and hears {id, news} and {id, answer}."""

    def __init__(
        self, scope: Spawner, module: str, env: Mapping[str, str], cwd: str | None = None
    ) -> None:
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._hearers: dict[int, Hear] = {}
        self._child: Child | None = None
        self._unsent = b""
        self._unread = bytearray()
        self._stderr = b""
        self._life = asyncio.create_task(self._live(scope, module, env, cwd))

    @property
    def gone(self) -> bool:
        return self._life.done()

    async def call(self, method: str, params: Mapping[str, object], hear: Hear = None) -> Any:
        if self.gone:
            raise PeerGone("It had already ended")
        number = next(self._ids)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._hearers[number] = hear
        self._send({"id": number, "method": method, "params": params})
        try:
            return await answer
        except asyncio.CancelledError:
            self._send({"cancel": number})
            raise
        finally:
            del self._waiting[number], self._hearers[number]

    async def detach(self) -> None:
        """Stop listening. The process itself ends with its scope."""
        self._life.cancel()
        await asyncio.wait([self._life])

    async def _live(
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
                stdout=self._hear,
                stderr=self._keep_stderr,
                stdin=PIPE,
            )
            self._child.write(self._unsent)
            self._unsent = b""
            cause = say_exit(await self._child.wait())
            if last_words := self._stderr.decode(errors="replace").strip():
                cause += f": {last_words}"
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

    def _hear(self, data: bytes) -> None:
        self._unread += data
        if b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            # Anything else was printed by a start-up hook, before the child took its stdout.
            for message in (json.loads(line) for line in lines if line.startswith(b'{"id"')):
                answer = self._waiting.get(message["id"])
                if "news" in message:
                    if hear := self._hearers.get(message["id"]):
                        hear(message["news"])
                elif answer and not answer.done():
                    answer.set_result(message["answer"])

    def _keep_stderr(self, data: bytes) -> None:
        self._stderr += data
        if len(self._stderr) > _STDERR_KEPT:
            # Whole lines only: half of a secret could not be masked.
            self._stderr = self._stderr[-_STDERR_KEPT:].partition(b"\n")[2]

"""An agent's process: the messages that it prints, and everything else that it says."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from subprocess import PIPE
from typing import Any

from wakeful.processes.scope import Child, Spawner, say_exit

LONGEST_MESSAGE = 32 * 1024 * 1024
MOST_RUBBISH = 256 * 1024
_WORDS_KEPT = 2000
_BACKLOG = 1000
_TIME_TO_SAVE = 1.0


class AgentProcess:
    def __init__(self) -> None:
        self.garbled: str | None = None
        self.exit: str | None = None
        self._child: Child
        self._life: asyncio.Task[None]
        self._stdout: Any = None
        self._messages: list[dict[str, Any] | None] = []
        self._news = asyncio.Event()
        self._unread = bytearray()
        self._rubbish = 0
        self._words = b""

    async def start(
        self, spawner: Spawner, command: Sequence[str], env: Mapping[str, str], cwd: str
    ) -> None:
        self._child = await spawner.spawn(
            command, env=env, cwd=cwd, stdout=self._hear, stderr=self._keep, stdin=PIPE
        )
        self._stdout = self._child.transport.get_pipe_transport(1)
        self._life = asyncio.create_task(self._live())

    @property
    def last_words(self) -> str:
        """The end of its stderr, and of whatever on its stdout was no message."""
        return self._words.decode(errors="replace").strip()

    def write(self, line: str) -> None:
        self._child.write(line.encode() + b"\n")

    async def messages(self) -> list[dict[str, Any] | None]:
        """The next that have come. None stands for the end."""
        await self._news.wait()
        self._news.clear()
        messages, self._messages = self._messages, []
        if not self.garbled:
            self._stdout.resume_reading()
        return messages

    async def dismiss(self) -> None:
        """Give it a moment to save its conversation. Not all exit; their scope ends those."""
        self._child.write(b"", last=True)
        await asyncio.wait([self._life], timeout=_TIME_TO_SAVE)

    def detach(self) -> None:
        self._life.cancel()

    async def _live(self) -> None:
        self.exit = say_exit(await self._child.wait())
        self._hear(b"\n")
        self._pass(None)

    def _hear(self, data: bytes) -> None:
        if self.garbled:
            return
        self._unread += data
        if b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._read(bytes(line))
        if len(self._unread) > LONGEST_MESSAGE:
            self.garbled = f"it printed a line of over {LONGEST_MESSAGE >> 20} MiB"
        elif self._rubbish > MOST_RUBBISH:
            self.garbled = "it kept printing other things"
        if self.garbled:
            self._pass(None)
        if self._stdout and (self.garbled or len(self._messages) > _BACKLOG):
            self._stdout.pause_reading()

    def _read(self, line: bytes) -> None:
        if line.lstrip().startswith(b"{"):
            with suppress(ValueError, RecursionError):
                if (message := json.loads(line)).get("jsonrpc"):
                    self._pass(_whole(message) if b"\\ud" in line.lower() else message)
                    return
        self._rubbish += len(line) + 1
        if line.strip():
            self._keep(line + b"\n")

    def _pass(self, message: dict[str, Any] | None) -> None:
        self._messages.append(message)
        self._news.set()

    def _keep(self, data: bytes) -> None:
        self._words += data
        if len(self._words) > _WORDS_KEPT:
            # Whole lines only: half of a secret could not be masked.
            self._words = self._words[-_WORDS_KEPT:].partition(b"\n")[2]


def _whole(message: dict[str, Any]) -> Any:
    """JavaScript can cut a character in half, and no database takes the half."""
    return json.loads(json.dumps(message, ensure_ascii=False).encode(errors="replace"))

"""Records when a scope's processes were executing, as opposed to waiting."""

import asyncio
import time
from contextlib import suppress

import psutil

from wakeful.processes.scope import Scope

_LOOK_EVERY = 0.05
_STAMP_LAG = 0.02  # File times come from a coarse clock, which runs a little behind.


class Activity:
    """Helps tell who wrote a file, which no system reports: a process that slept did not."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._looked = time.time()
        self._seen: object = (0, [])
        self.busy: list[tuple[float, float]] = []

    async def follow(self, until: asyncio.Task[None]) -> None:
        while not until.done():
            await asyncio.wait([until], timeout=_LOOK_EVERY)
            self._look()

    def was_busy_at(self, moment: float) -> bool:
        return any(start <= moment <= end for start, end in self.busy)

    def _look(self) -> None:
        began, seen = time.time(), (self._scope.spawned, [*map(_progress, self._scope.pids())])
        if seen != self._seen:
            start = self._looked - _STAMP_LAG
            if self.busy and self.busy[-1][1] >= start:
                start = self.busy.pop()[0]
            self.busy.append((start, time.time()))
        self._looked, self._seen = began, seen


def _progress(pid: int) -> object:
    """Changes whenever the process has run."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_RUNNING:
            threads = [thread.id for thread in process.threads()] if psutil.LINUX else [pid]
            return pid, [psutil.Process(thread).num_ctx_switches() for thread in threads]
    return object()

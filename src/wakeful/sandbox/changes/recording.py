"""The record of what one confined run changes."""

import asyncio
from collections.abc import Awaitable, Callable

from wakeful.config.home import Home
from wakeful.domain.spec import TaskSpec
from wakeful.sandbox.changes.journal import Journal

OnWriting = Callable[[str, list[str]], Awaitable[None]]


class Recording:
    def __init__(
        self,
        home: Home,
        spec: TaskSpec,
        run_id: str,
        on_writing: OnWriting | None = None,
        *,
        keeps_copies: bool = True,
    ) -> None:
        """A check keeps no copies: it must cost little, and has no run to undo."""
        self._journal, self._run_id, self._on_writing = Journal(home), run_id, on_writing
        # A worktree is the run's alone: no other task's command names a file in it.
        self._shared = [*spec.allow_write, *([] if spec.worktree else [spec.workspace])]
        self._begun = False

    async def begin(self) -> None:
        """Await it before each thing that may write. Only the first time costs anything."""
        if not self._begun:
            self._begun = True
            # Not in a thread, which could finish after a cancelled run had been tidied.
            self._journal.begin(self._run_id, self._shared)
            if self._on_writing:
                await self._on_writing(self._run_id, self._shared)

    async def end(self) -> None:
        """Call it once the run's processes have ended."""
        await asyncio.to_thread(self._journal.end, self._run_id)

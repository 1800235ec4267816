"""One run's sandbox: its policy, its scratch folder and caches, and the record that it wrote."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from wakeful.config.home import Home
from wakeful.domain.spec import TaskSpec
from wakeful.processes.scope import Child, Scope, Spawner
from wakeful.sandbox import availability
from wakeful.sandbox.confined import Confined
from wakeful.sandbox.grants import policy_for
from wakeful.sandbox.journal import Journal
from wakeful.sandbox.places import CACHES

_DENIAL = re.compile("permission denied|not permitted|EACCES|EPERM", re.IGNORECASE)


class Sandbox:
    """Makes nothing on disk until it is used. Resolves paths, so make it off the event loop."""

    def __init__(
        self,
        home: Home,
        spec: TaskSpec,
        scope: Scope,
        output: Path,
        *,
        reads: Sequence[str] = (),
        writes: Sequence[str] = (),
        chosen: Collection[str] = (),
        on_writing: Callable[[str, list[str]], Awaitable[None]] | None = None,
    ) -> None:
        """`output` is the run's folder. `chosen` are the variables that the task sets itself."""
        self._scope, self._output, self._run_id = scope, output.resolve(), output.name
        self._journal = Journal(home)
        self._writing, self._on_writing = False, on_writing
        self._read_only = spec.mode == "read-only"
        # A worktree is the run's alone: no other task's command names a file in it.
        self._shared = [*spec.allow_write, *([] if spec.worktree else [spec.workspace])]
        scratch, cache = self._journal.scratch(self._run_id), str(self._output.parent / "cache")
        self._folders = [] if self._read_only else [scratch, cache]
        variables = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch) | {
            name: os.path.normpath(os.path.join(cache, folder)) for name, folder in CACHES.items()
        }
        self._variables = {name: it for name, it in variables.items() if name not in chosen}
        reads = [str(self._output), *map(os.path.realpath, reads)]
        policy = policy_for(home, spec, reads, [*self._folders, *writes])
        self.policy = policy._replace(sockets=tuple(self._folders[:1]))

    async def spawn(self, command: Sequence[str], *, env: Mapping[str, str], **how: Any) -> Child:
        await self.begin_writing()
        env = {**env, **({} if self._read_only else self._variables)}
        return await Confined(self._scope, self.policy).spawn(command, env=env, **how)

    async def for_file_tools(self) -> Spawner:
        """They keep to the policy by themselves too, so they can do without the system's help."""
        await asyncio.to_thread(self._make_folders)
        return self._scope if availability() else Confined(self._scope, self.policy)

    async def begin_writing(self) -> None:
        """From now until the run ends, a change where it can write counts as the run's."""
        if not self._writing and not self._read_only:
            self._writing = True
            await asyncio.to_thread(self._make_folders)
            # Not in a thread, which could finish after a cancelled run had been tidied.
            self._journal.begin(self._run_id, self._shared)
            if self._on_writing:
                await self._on_writing(self._run_id, self._shared)

    def explain(self, output: str, failed: bool) -> str:
        """A note for a command that the sandbox may have stopped. Often empty."""
        notes = []
        if _DENIAL.search(output):
            flags = "--permission-mode workspace" if self._read_only else "--allow-write PATH"
            notes.append(
                "The sandbox may have denied this. The owner can open more with --allow-read PATH "
                f"or {flags}. Local sockets, and signals to another command, need "
                "--permission-mode full."
            )
        if not self.policy.network and (failed or notes):
            notes.append("The task has --network false.")
        return " ".join(notes)

    def close(self) -> None:
        """Call it once the run's processes have ended."""
        self._journal.end(self._run_id)
        with suppress(OSError):
            self._output.rmdir()

    def _make_folders(self) -> None:
        """A rule can only be made for what exists."""
        for folder in (str(self._output), *self._folders):
            os.makedirs(folder, mode=0o700, exist_ok=True)

"""Has the journal and the copier record what one confined run changes."""

import asyncio
import json
import logging
import os
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from subprocess import PIPE, STDOUT
from typing import Any

from wakeful.config.home import Home
from wakeful.config.settings import Settings
from wakeful.domain.spec import TaskSpec
from wakeful.errors import WakefulError
from wakeful.processes.environment import child_environment
from wakeful.processes.scope import say_exit
from wakeful.processes.upgrade import require_compatible_child
from wakeful.sandbox.changes.journal import Journal
from wakeful.sandbox.changes.store import MEGABYTE, Store
from wakeful.sandbox.paths import policy_for
from wakeful.sandbox.policy import allows, is_within

log = logging.getLogger(__name__)

OnWriting = Callable[[str, list[str]], Awaitable[None]]

_LONGEST_SNAPSHOT = 600  # Seconds. A mount in the workspace may never answer.
_NOT_FILES = ("/dev", "/proc", "/sys")


class Recording:
    def __init__(
        self,
        home: Home,
        spec: TaskSpec,
        run_id: str,
        on_writing: OnWriting | None = None,
        *,
        keeps_copies: bool = True,
        settings: Settings | None = None,
        note: Callable[[str], object] = log.warning,
    ) -> None:
        """A check keeps no copies: it must cost little, and has no run to undo.

        `note` is told what the run's owner should know.
        """
        self._home, self._spec, self._run_id = home, spec, run_id
        self._journal, self._on_writing, self._note = Journal(home), on_writing, note
        # A worktree is the run's alone: no other task's command names a file in it, and to undo
        # the run is to drop its branch.
        self._shared = [*spec.allow_write, *([] if spec.worktree else [spec.workspace])]
        self._settings = settings or Settings.model_construct()
        self._keeps_copies = bool(keeps_copies and self._shared and self._settings.undo_store_mb)
        self._turn = asyncio.Lock()
        self._is_in_journal = self._is_ready = False

    async def begin(self) -> None:
        """Await this before anything that may write. Only the first call does any work.

        Raises OSError if the files cannot be copied, since they could then be lost.
        """
        async with self._turn:
            if self._is_ready:
                return
            if not self._is_in_journal:
                # Not in a thread, which could finish after a cancelled run had been tidied.
                self._journal.begin(self._run_id, self._shared)
                self._is_in_journal = True
            if self._on_writing:
                await self._on_writing(self._run_id, self._shared)
            if self._keeps_copies:
                await self._take_first_snapshot()
            self._is_ready = True

    async def end(self) -> None:
        """Call it once the run's processes have ended."""
        if not self._is_in_journal:
            return
        try:
            if self._keeps_copies and Store(self._home).has("started", self._run_id):
                async with asyncio.timeout(_LONGEST_SNAPSHOT):
                    self._note_losses(await self._ask("end", ended_at=time.time_ns()))
        except (WakefulError, TimeoutError) as error:
            why = str(error) or "It took too long"
            self._note(f"What the run changed is not recorded yet. {why}. `run diff` tries again.")
        finally:
            await asyncio.to_thread(self._journal.end, self._run_id)

    async def _take_first_snapshot(self) -> None:
        try:
            await self._ask("begin", area=await asyncio.to_thread(self._area))
        except WakefulError as error:
            raise OSError(
                f"Wakeful could not copy the workspace for `run undo`, so the run may not write. "
                f"{error.message}. The owner can mend that, or set undo_store_mb to 0"
            ) from None

    def _area(self) -> tuple[str, list[str], list[str]]:
        rules = policy_for(self._home, self._spec).writes
        never = [*_NOT_FILES, os.path.realpath(self._home.path("sandbox"))]
        roots = {it for it in self._shared if allows(rules, it) and not is_within(it, *never)}
        closed = [path for path, is_open in rules.items() if not is_open]
        return self._spec.workspace, sorted(roots), [*closed, *never]

    def _note_losses(self, summary: dict[str, Any] | None) -> None:
        if summary and summary["lost"]:
            self._note(
                f"No copy was kept of {summary['lost']:,} file(s) that the run changed or removed, "
                f"such as {', '.join(map(ascii, summary['first']))}. "
                f"`wakeful run diff {self._run_id}` says why."
            )

    async def _ask(self, method: str, **params: object) -> Any:
        return await ask_copier(self._home, self._settings, method, run_id=self._run_id, **params)


async def ask_copier(home: Home, settings: Settings, method: str, **params: object) -> Any:
    """Have a new child call this method of `Copier`. If this is cancelled, the child is killed."""
    limits = (
        settings.undo_file_mb * MEGABYTE,
        settings.undo_store_mb * MEGABYTE,
        settings.undo_max_files,
    )
    asked = {"home": home.folder, "limits": limits, "method": method, "params": params}
    try:
        require_compatible_child()
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-E", "-P", "-m", "wakeful.sandbox.changes.child"),
            env=child_environment(),
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise WakefulError("system_error", "The system refused: {error}", error=error) from None
    assert child.stdin is not None
    assert child.stdout is not None
    try:
        child.stdin.write(json.dumps(asked).encode() + b"\n")
        said = await child.stdout.read()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            child.kill()
        raise
    finally:
        status = await child.wait()
        child.stdin.close()
    if status != 0:
        log.error("The copier failed: %s", said[-4000:].decode(errors="replace"))
        raise WakefulError(
            "internal_error", "Its process failed: {status}", status=say_exit(status)
        )
    reply = json.loads(said.splitlines()[-1])
    if "refusal" in reply:
        raise WakefulError(*reply["refusal"])
    return reply["answer"]

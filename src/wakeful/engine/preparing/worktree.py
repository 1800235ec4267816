"""A git worktree for one run, so that it never touches the person's checkout."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from wakeful.errors import WakefulError
from wakeful.processes.scope import Scope
from wakeful.sandbox.confined import Confined
from wakeful.sandbox.policy import Policy

# Any other ignored file may be the very thing that the run was for.
_CACHE = re.compile(
    r"!! (.*/)?(__pycache__|node_modules|\.venv|\.tox|\.gradle|"
    r"\.\w*cache|[^/]*\.egg-info|[^/]*\.pyc)(/.*)?"  # One that ignores itself is listed by file.
)
_NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")


@dataclass
class Worktree:
    repository: str
    folder: str
    scope: Scope
    env: Mapping[str, str]
    policy: Policy | None = None
    """A confined run's policy. git is held to it too, as the run can plant hooks there."""
    workspace: str = ""
    """The folder in it that matches the task's workspace, once it is open."""
    _store: str = ""

    @property
    def branch(self) -> str:
        return f"wakeful/{os.path.basename(self.folder)}"

    async def open(self) -> str:
        """Gives the folder in it that matches the workspace, which may be below the top."""
        within = await self._git(self.repository, "rev-parse", "--show-prefix")
        store = await self._git(self.repository, "rev-parse", "--git-common-dir")
        self._store = os.path.realpath(os.path.join(self.repository, store))
        if not os.path.isdir(self.folder):
            await self._git(
                self.repository, "worktree", "add", "-qb", self.branch, self.folder, "HEAD"
            )
        self.workspace = os.path.normpath(os.path.join(self.folder, within))
        os.makedirs(self.workspace, exist_ok=True)
        return self.workspace

    def open_for_commits(self) -> list[str]:
        """Where a commit or a push writes. Not hooks, settings or the person's branches."""
        refs = [f"{logs}refs/{it}" for logs in ("", "logs/") for it in ("heads/wakeful", "remotes")]
        own = f"worktrees/{os.path.basename(self.folder)}"
        folders = [os.path.join(self._store, it) for it in ("objects", own, *refs)]
        for folder in folders:
            with suppress(NotADirectoryError):  # A repository may keep its refs in a table.
                os.makedirs(folder, exist_ok=True)
        return [self.folder, *folders]

    async def remove_if_saved(self) -> bool:
        """It stays if it has changed files, or commits that no other branch or remote has."""
        elsewhere = ("--not", f"--exclude={self.branch}", "--branches", "--remotes", "--tags")
        try:
            listing = ("status", "--porcelain", "--untracked-files=normal", "--ignored=matching")
            lines = (await self._git(self.folder, *listing)).splitlines()
            changed = [line for line in lines if not _CACHE.fullmatch(line)]
            base = await self._git(self.repository, "rev-parse", "HEAD")
            own = await self._git(
                self.folder, "rev-list", "-1", "HEAD", self.branch, *elsewhere, base
            )
            if changed or own:
                return False
            await self._git(
                self.repository, *_NO_HOOKS, "worktree", "remove", "--force", self.folder
            )
            await self._git(self.repository, *_NO_HOOKS, "branch", "-D", self.branch)
        except WakefulError:  # Also where there is no sandbox to look into it with.
            return not os.path.isdir(self.folder)
        return True

    async def _git(self, cwd: str, *arguments: str) -> str:
        out, complaints = bytearray(), bytearray()
        policy = self.policy if cwd == self.folder else None
        try:
            child = await (
                Confined(self.scope, policy, trusted=False) if policy else self.scope
            ).spawn(
                ["git", *arguments],
                cwd=cwd,
                env=self.env,
                stdout=out.extend,
                stderr=complaints.extend,
            )
            if await child.wait() == 0:
                return out.decode(errors="replace").strip()
            cause = complaints.decode(errors="replace").strip()
        except OSError as error:
            cause = str(error)
        raise WakefulError(
            "worktree_failed",
            "{--worktree} needs git, and a workspace in a repository that has a commit. {cause}",
            cause=cause,
        )

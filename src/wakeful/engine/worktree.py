"""A git worktree for one run, so that it never touches the person's checkout."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from wakeful.errors import WakefulError
from wakeful.processes.scope import Scope

# Any other ignored file may be the very thing that the run was for.
_CACHE = re.compile(
    r"!! (.*/)?(__pycache__|node_modules|\.venv|\.tox|\.gradle|"
    r"\.\w*cache|[^/]*\.egg-info|[^/]*\.pyc)/?"
)


@dataclass(frozen=True)
class Worktree:
    repository: str
    folder: str
    scope: Scope
    env: Mapping[str, str]

    @property
    def _branch(self) -> str:
        return f"wakeful/{os.path.basename(self.folder)}"

    async def open(self) -> str:
        """Gives the folder in it that matches the workspace, which may be below the top."""
        within = await self._git(self.repository, "rev-parse", "--show-prefix")
        if not os.path.isdir(self.folder):
            await self._git(
                self.repository, "worktree", "add", "-qb", self._branch, self.folder, "HEAD"
            )
        workspace = os.path.normpath(os.path.join(self.folder, within))
        os.makedirs(workspace, exist_ok=True)
        return workspace

    async def remove_if_saved(self) -> bool:
        """It stays if it has changed files, or commits that no other branch or remote has."""
        elsewhere = ("--not", f"--exclude={self._branch}", "--branches", "--remotes", "--tags")
        try:
            listing = ("status", "--porcelain", "--untracked-files=normal", "--ignored=matching")
            lines = (await self._git(self.folder, *listing)).splitlines()
            changed = [line for line in lines if not _CACHE.fullmatch(line)]
            base = await self._git(self.repository, "rev-parse", "HEAD")
            own = await self._git(
                self.folder, "rev-list", "-1", "HEAD", self._branch, *elsewhere, base
            )
            if changed or own:
                return False
            await self._git(self.repository, "worktree", "remove", "--force", self.folder)
            await self._git(self.repository, "branch", "-D", self._branch)
        except WakefulError:
            return not os.path.isdir(self.folder)
        return True

    async def _git(self, cwd: str, *arguments: str) -> str:
        out, complaints = bytearray(), bytearray()
        try:
            child = await self.scope.spawn(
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
            f"--worktree needs git, and a workspace in a repository that has a commit. {cause}",
        )

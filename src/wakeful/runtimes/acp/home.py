"""A sandboxed agent's own home folder. There is one for each session, to resume it from.

An earlier run could put anything in it, so the host follows no link there and reads nothing.
"""

import glob
import os
import shutil
import stat
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from wakeful.sandbox.policy import Policy, allows, lineage
from wakeful.sandbox.scratch import remove_scratch


class AgentHome:
    """All of this touches the disk, so call it off the event loop."""

    def __init__(self, folder: Path, kept: Sequence[str] | None) -> None:
        """`kept` are the patterns of what outlasts a run. None keeps all."""
        self.folder, self._kept = folder, kept

    def empty(self) -> None:
        _remove(self.folder)

    def tidy(self) -> None:
        """Remove all but the conversation: the login, and any settings that a run wrote."""
        if self._kept is not None and _is_folder(self.folder):
            _prune(self.folder, [pattern.split("/") for pattern in self._kept])

    def write(self, files: Mapping[str, bytes]) -> None:
        self._make_folder(Path())
        for name, content in files.items():
            self._make_way(Path(name)).write_bytes(content)

    def adopt(self, folders: Mapping[str, Path], patterns: Sequence[str], session: str) -> None:
        """Copy in a conversation that began outside the sandbox, in the user's own folders."""
        for pattern in patterns if "/" not in session else ():
            for usual, folder in folders.items():
                if pattern.startswith(f"{usual}/"):
                    below = pattern.removeprefix(f"{usual}/")
                    for file in folder.glob(below.format(id=glob.escape(session))):
                        shutil.copyfile(file, self._make_way(usual / file.relative_to(folder)))

    def link_readable(self, user_home: Path, policy: Policy) -> None:
        """Have ~/NAME lead to the user's own wherever the run may read that, as ~/.gitconfig."""
        opened = (path for path, is_open in policy.reads.items() if is_open)
        above = {folder for path in opened for folder in lineage(path)}
        above.discard(str(self.folder.parents[1]))  # Every task's and session's output.
        self._link(user_home, Path(), policy, above)

    def _link(self, user_home: Path, below: Path, policy: Policy, above: Collection[str]) -> None:
        with suppress(OSError):
            for name in os.listdir(user_home / below):
                real, own = os.path.realpath(user_home / below / name), self.folder / below / name
                if allows(policy.reads, real) and not os.path.lexists(own):
                    self._make_way(below / name).symlink_to(real)
                elif real in above and not own.is_symlink():
                    self._link(user_home, below / name, policy, above)

    def _make_way(self, name: Path) -> Path:
        self._make_folder(name.parent)
        _remove(self.folder / name)
        return self.folder / name

    def _make_folder(self, name: Path) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        for folder in (self.folder / it for it in (*reversed(name.parents), name)):
            if not _is_folder(folder):
                _remove(folder)
                folder.mkdir()
            folder.chmod(0o700)


def _prune(folder: Path, kept: list[list[str]]) -> None:
    folder.chmod(0o700)
    for entry in folder.iterdir():
        rest = [pattern[1:] for pattern in kept if fnmatchcase(entry.name, pattern[0])]
        if rest and all(rest) and _is_folder(entry):
            _prune(entry, rest)
        elif all(rest):
            _remove(entry)


def _is_folder(path: Path) -> bool:
    return os.path.lexists(path) and stat.S_ISDIR(path.lstat().st_mode)


def _remove(path: Path) -> None:
    if _is_folder(path):
        path.chmod(0o700)
        remove_scratch(str(path))
    else:
        path.unlink(missing_ok=True)

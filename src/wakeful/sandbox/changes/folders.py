"""Opens paths in folders that a run could write, without following any link that it left."""

import errno
import os
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from io import BufferedReader

DEEPEST = 2000
_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
_PASSING = getattr(os, "O_PATH", os.O_RDONLY)  # A folder above the roots may not be readable.

MayUnlock = Callable[[str, os.stat_result], bool]


class Folders:
    """Opens a path one name at a time, and keeps the last path's folders open.

    Where `may_unlock` agrees, what lacks its owner's rights is given them for the time of use.
    """

    def __init__(self, roots: Collection[str], may_unlock: MayUnlock, rights: int = 0o500) -> None:
        self._roots = tuple(f"{it.rstrip('/')}/" for it in roots)
        self._may_unlock, self._rights = may_unlock, rights
        self._is_root = os.geteuid() == 0
        self._names: list[str] = []
        self._open = [os.open("/", os.O_RDONLY)]
        self._modes: dict[int, int] = {}
        self._last = "/"

    def __enter__(self) -> "Folders":
        return self

    def __exit__(self, *_: object) -> None:
        self._leave(0)
        os.close(self._open.pop())

    def open(self, path: str) -> int:
        """A descriptor that lasts until the next call."""
        if path == self._last:
            return self._open[-1]
        names = path.split("/")[1:] if path != "/" else []
        if len(names) > DEEPEST:
            raise OSError(errno.ENAMETOOLONG, "It is nested too deep")
        shared = min(len(names), len(self._names))
        while names[:shared] != self._names[:shared]:
            shared -= 1
        self._leave(shared)
        for name in names[shared:]:
            self._enter(name)
        return self._open[-1]

    def find(self, path: str) -> tuple[int, str]:
        """The folder that it is in, and its name there."""
        folder, _, name = path.rpartition("/")
        return self.open(folder or "/"), name or "."

    def look(self, path: str) -> os.stat_result | None:
        try:
            folder, name = self.find(path)
            return os.lstat(name, dir_fd=folder)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def read(self, path: str) -> BufferedReader:
        """Open a file for reading. It may have become a pipe, so check what was opened."""
        folder, name = self.find(path)
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        try:
            descriptor = os.open(name, flags, dir_fd=folder)
        except PermissionError:
            if (mode := self._unlock(path, folder, name, 0o400)) is None:
                raise
            try:
                descriptor = os.open(name, flags, dir_fd=folder)
            finally:
                set_mode(folder, name, mode)
        return open(descriptor, "rb")

    def _enter(self, name: str) -> None:
        path, parent = f"{self._last.rstrip('/')}/{name}", self._open[-1]
        is_inside = f"{path}/".startswith(self._roots)
        mode = self._unlock(path, parent, name, self._rights) if is_inside else None
        opened = os.open(name, _FOLDER | (os.O_RDONLY if is_inside else _PASSING), dir_fd=parent)
        if mode is not None:
            self._modes[opened] = mode
        self._open.append(opened)
        self._names.append(name)
        self._last = path

    def _leave(self, depth: int) -> None:
        while len(self._names) > depth:
            self._names.pop()
            if (opened := self._open.pop()) in self._modes:
                os.fchmod(opened, self._modes.pop(opened))
            os.close(opened)
        self._last = "/" + "/".join(self._names)

    def _unlock(self, path: str, folder: int, name: str, rights: int) -> int | None:
        """Gives the mode to put back, if it changed it."""
        if self._is_root:
            return None
        found = os.lstat(name, dir_fd=folder)
        if found.st_mode & rights != rights and self._may_unlock(path, found):
            with suppress(OSError):
                set_mode(folder, name, found.st_mode | rights)
                return stat.S_IMODE(found.st_mode)
        return None


def set_mode(folder: int, name: str, mode: int) -> None:
    try:
        os.chmod(name, stat.S_IMODE(mode), dir_fd=folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # It is a link, or the C library is from before 2020.
        opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            os.fchmod(opened, stat.S_IMODE(mode))
        finally:
            os.close(opened)

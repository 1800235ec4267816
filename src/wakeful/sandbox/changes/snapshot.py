"""Lists everything in some folders, and copies the files that the store does not have yet."""

import errno
import marshal
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from io import BufferedReader
from itertools import islice
from typing import NamedTuple

from wakeful.sandbox.changes import reasons
from wakeful.sandbox.changes.entries import (
    CONTENT,
    CTIME,
    INODE,
    MTIME,
    SECOND,
    SIZE,
    Row,
    is_settled,
    stamp_of,
)
from wakeful.sandbox.changes.store import Store, StoreFull, key_of, on_disk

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


class Area(NamedTuple):
    """The folders that a snapshot covers, as real paths."""

    workspace: str
    roots: list[str]
    """What a run can write."""
    closed: list[str]
    """What it cannot, even inside a root."""


class Limits(NamedTuple):
    file: int
    store: int
    """Bytes of one file, and of all copies."""
    entries: int


_BY_ERROR = {errno.ENOSPC: reasons.DISK_FULL, errno.EDQUOT: reasons.DISK_FULL}
_BY_ERROR |= {errno.ENAMETOOLONG: reasons.TOO_DEEP, errno.EMFILE: reasons.TOO_DEEP}
_LONG_AGO = 3 * SECOND  # Longer than any file system rounds its times.
_FORMAT, _TRIES = 2, 3  # Later formats of marshal's are slower to load.


class Snapshot:
    def __init__(self, area: Area) -> None:
        self.area, self.taken = area, time.time_ns()
        self.rows: dict[str, Row] = {}
        self.names: dict[str, str] = {}
        """What each folder holds, with slashes between."""
        self.skipped: dict[str, str] = {}
        """Why, for each file that was not copied and each folder that was not listed."""
        self.room_lacked = 0
        """Bytes that would have been copied, if older copies had not been in the way."""

    def dump(self) -> bytes:
        area = self.area.workspace, self.area.roots, self.area.closed
        return marshal.dumps((area, self.taken, self.rows, self.names, self.skipped), _FORMAT)

    @classmethod
    def load(cls, data: bytes | None) -> "Snapshot | None":
        try:
            area, taken, rows, names, skipped = marshal.loads(data or b"")
        except (EOFError, ValueError, TypeError):
            return None
        snapshot = cls(Area(*area))
        snapshot.taken, snapshot.rows = taken, rows
        snapshot.names, snapshot.skipped = names, skipped
        return snapshot

    def would_list(self, path: str) -> bool:
        """Whether this path would be in the snapshot if it had existed."""
        while path not in self.area.roots and path not in self.skipped:
            if (path := os.path.dirname(path)) in self.rows:
                return path not in self.skipped or not stat.S_ISDIR(self.rows[path][0])
            if path == "/":
                break
        return path not in self.skipped


def cache_name(area: Area) -> str:
    return key_of("\0".join(area.roots))


def take(
    area: Area,
    store: Store,
    limits: Limits,
    cache: Snapshot | None,
    may_unlock: MayUnlock | None = None,
    unlisted: Collection[str] = (),
) -> Snapshot:
    """With `may_unlock`, this is a snapshot after a run, and has room for what the run added."""
    snapshot, is_after = Snapshot(area), may_unlock is not None
    with Folders(area.roots, may_unlock or (lambda *_: False)) as folders:
        lister = _Lister(snapshot, folders, store, cache or Snapshot(area), unlisted)
        lister.list_all(limits.entries * (2 if is_after else 1))
        # No one workspace may push all else out of the store, or leave its own run no room.
        share = limits.store * (3 if is_after else 2) // 4
        _copy_all(snapshot, folders, store, lister.unread, limits.file, share - lister.kept)
    return snapshot


class _Lister:
    def __init__(
        self,
        snapshot: Snapshot,
        folders: Folders,
        store: Store,
        cache: Snapshot,
        unlisted: Collection[str],
    ) -> None:
        self._snapshot, self._folders, self._store = snapshot, folders, store
        self._cache, self._unlisted = cache, unlisted
        self._apart = {*snapshot.area.closed, *snapshot.area.roots}
        # Copies are not flushed one by one, so those from before the last boot may be short.
        self._doubts_copies = cache.taken < time.time_ns() - time.monotonic_ns()
        self._long_ago = 0 if self._doubts_copies else cache.taken - _LONG_AGO
        self._waiting: deque[str] = deque()
        self.unread: list[str] = []
        self.kept = 0

    def list_all(self, most: int) -> None:
        """Level by level, so that what a limit leaves out is what lies deepest."""
        for root in self._snapshot.area.roots:
            try:
                folder, name = self._folders.find(root)
                self._add(folder, name, root, os.lstat(name, dir_fd=folder))
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError:
                self._snapshot.skipped[root] = reasons.UNREADABLE
        while self._waiting:
            path = self._waiting.popleft()
            try:
                why = self._list(path, most - len(self._snapshot.rows))
            except OSError as error:
                why = _BY_ERROR.get(error.errno or 0, reasons.UNREADABLE)
            if why:
                _skip(self._snapshot, path, why)

    def _list(self, path: str, room: int) -> str | None:
        if path in self._unlisted:
            return reasons.TOO_MANY
        folder = self._folders.open(path)
        names = self._names_in(path, folder, max(room, 0) + 1)
        if len(names) > room:
            return reasons.TOO_MANY
        self._add_all(folder, f"{path.rstrip('/')}/", names)
        self._snapshot.names[path] = "/".join(names)
        return None

    def _names_in(self, path: str, folder: int, most: int) -> list[str]:
        row, known = self._snapshot.rows[path], self._cache.names.get(path)
        # To add, remove or rename anything in a folder changes the folder's own times.
        if known and row[CTIME] < self._long_ago and row == self._cache.rows[path]:
            return known.split("/")
        with os.scandir(folder) as listing:
            return [it.name for it in islice(listing, most)]

    def _add_all(self, folder: int, prefix: str, names: list[str]) -> None:
        """Most of the time goes here, so a file that is long unchanged takes a short cut."""
        rows, cached = self._snapshot.rows, self._cache.rows
        apart, long_ago = self._apart, self._long_ago
        for name in names:
            if (path := prefix + name) in apart:
                continue
            try:
                found, row = os.lstat(name, dir_fd=folder), cached.get(path)
                if (
                    row
                    and row[CTIME] == found.st_ctime_ns < long_ago
                    and row[INODE] == found.st_ino
                    and row[MTIME] == found.st_mtime_ns
                    and row[CONTENT]
                ):
                    rows[path] = row
                    self.kept += row[SIZE]
                else:
                    self._add(folder, name, path, found)
            except FileNotFoundError:
                pass

    def _add(self, folder: int, name: str, path: str, found: os.stat_result) -> None:
        rows, stamp = self._snapshot.rows, stamp_of(found)
        if stat.S_ISREG(found.st_mode):
            row = self._cache.rows.get(path)
            if row is not None and row[:CONTENT] == stamp and self._still_holds(row):
                rows[path] = row
                self.kept += found.st_size
            else:
                rows[path] = (*stamp, None)
                self.unread.append(path)
        elif stat.S_ISLNK(found.st_mode):
            rows[path] = (*stamp, os.readlink(name, dir_fd=folder))
        else:
            rows[path] = (*stamp, "")
            if stat.S_ISDIR(found.st_mode):
                self._waiting.append(path)

    def _still_holds(self, row: Row) -> bool:
        digest, ctime, taken = row[CONTENT], row[CTIME], self._cache.taken
        if digest is None or not is_settled(ctime, taken):
            return False
        return not self._doubts_copies or self._store.has_copy(digest, row[SIZE])


def _copy_all(
    snapshot: Snapshot, folders: Folders, store: Store, paths: list[str], largest: int, room: int
) -> None:
    sizes = {path: snapshot.rows[path][SIZE] for path in paths}
    if sum(map(on_disk, sizes.values())) > room:
        paths = sorted(paths, key=sizes.__getitem__)  # Save as many as can be.
    for path in paths:
        why: str | None
        if sizes[path] > largest:
            why = reasons.TOO_LARGE
        elif (size := on_disk(sizes[path])) > room:
            why = reasons.NO_ROOM
        else:
            try:
                why = _copy(snapshot, folders, store, path, largest)
            except StoreFull:
                why = reasons.NO_ROOM
                snapshot.room_lacked += size
            except (FileNotFoundError, NotADirectoryError):
                why = reasons.CHANGING
            except OSError as error:
                why = _BY_ERROR.get(error.errno or 0, reasons.UNREADABLE)
            room -= size
        if why:
            _skip(snapshot, path, why)


def _copy(
    snapshot: Snapshot, folders: Folders, store: Store, path: str, largest: int
) -> str | None:
    for _ in range(_TRIES):
        with folders.read(path) as file:
            found = os.fstat(file.fileno())
            if not stat.S_ISREG(found.st_mode) or found.st_size > largest:
                break
            digest = store.keep(file, found.st_size)
            if digest and stamp_of(os.fstat(file.fileno())) == stamp_of(found):
                snapshot.rows[path] = (*stamp_of(found), digest)
                return None
    return reasons.CHANGING


def _skip(snapshot: Snapshot, path: str, why: str) -> None:
    snapshot.rows[path] = (*snapshot.rows[path][:CONTENT], None)
    snapshot.skipped[path] = why

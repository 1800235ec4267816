"""The home's copies of files, each named by the hash of its content, and the files that list them.

copies/ab/cdef…   a file's content
caches/KEY        the last snapshot of a set of folders, so that the next reads only what is new
started/RUN       the snapshot from before a run wrote, until it has a record
records/RUN       what the run changed
"""

import errno
import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader

from wakeful.config.home import Home

MEGABYTE = 2**20
_BLOCK = 4096
_SPARE, _SPARE_SHARE = 256 * MEGABYTE, 0.02  # Of the disk, whichever is less, for all else.
_RESERVED_AT_ONCE = 4 * MEGABYTE


class StoreFull(Exception):
    pass


class Store:
    def __init__(self, home: Home, limit: int = 0) -> None:
        self.folder, self.limit = home.path("sandbox", "undo"), limit
        self._reserved = 0

    def path(self, *names: str) -> str:
        return "/".join((self.folder, *names))

    def names(self, kind: str) -> list[str]:
        try:
            return os.listdir(self.path(kind))
        except FileNotFoundError:
            return []

    def has(self, kind: str, name: str) -> bool:
        return os.path.exists(self.path(kind, name))

    def written_at(self, kind: str, name: str) -> float:
        try:
            return os.path.getmtime(self.path(kind, name))
        except FileNotFoundError:
            return 0

    def read(self, kind: str, name: str) -> bytes | None:
        try:
            with open(self.path(kind, name), "rb") as file:
                return file.read()
        except FileNotFoundError:
            return None

    def write(self, kind: str, name: str, data: bytes) -> None:
        with open(self._temp, "wb") as file:
            file.write(data)
        replaced = self._size(kind, name)
        self._put(self.path(kind, name))
        self._count(self._size(kind, name) - replaced)

    def remove(self, kind: str, name: str) -> None:
        size = self._size(kind, name)
        with suppress(FileNotFoundError):
            os.unlink(self.path(kind, name))
            self._count(-size)

    @contextmanager
    def locked(self, *, alone: bool = False) -> Iterator[None]:
        """Snapshots share the lock. Removing copies, or undoing a run, takes it alone."""
        os.makedirs(self.path("drafts"), 0o700, exist_ok=True)
        os.chmod(self.folder, 0o700)
        with lock(self.path("lock"), alone=alone):
            try:
                yield
            finally:
                with suppress(OSError):
                    os.unlink(self._temp)
                with suppress(OSError):
                    self._count(-self._reserved)
                self._reserved = 0

    def copy_path(self, digest: str) -> str:
        return f"{self.folder}/copies/{digest[:2]}/{digest[2:]}"

    def has_copy(self, digest: str, size: int) -> bool:
        """Checks the size too, since a power cut can leave a copy short."""
        try:
            return os.stat(self.copy_path(digest)).st_size == size
        except FileNotFoundError:
            return False

    def keep(self, file: BufferedReader, size: int) -> str | None:
        """Copy it, and give the copy's name. None if it does not have that size any more."""
        start = file.read(min(size + 1, MEGABYTE))
        digest = hashlib.sha256(start)
        if size < MEGABYTE:
            if len(start) != size:
                return None
            if self.has_copy(digest.hexdigest(), size):
                return digest.hexdigest()
        self._reserve(size)
        with open(self._temp, "wb") as copy:
            copied = copy.write(start)
            while copied <= size and (more := file.read(MEGABYTE)):
                digest.update(more)
                copied += copy.write(more)
        if copied == size and not self.has_copy(digest.hexdigest(), size):
            self._put(self.copy_path(digest.hexdigest()))
            self._reserved -= on_disk(size)
        return digest.hexdigest() if copied == size else None

    def content(self, digest: str) -> Iterator[bytes]:
        """Raises at its end if the copy is damaged."""
        found = hashlib.sha256()
        with suppress(FileNotFoundError), open(self.copy_path(digest), "rb") as copy:
            while more := copy.read(MEGABYTE):
                found.update(more)
                yield more
        if found.hexdigest() != digest:
            raise OSError(errno.EIO, "Its copy is missing or damaged")

    @property
    def used(self) -> int:
        """Bytes, as last counted and with the copies made since."""
        text = self.read(".", "used")
        return int(text) if text and text.strip().isdigit() else 0

    def note_used(self, size: int) -> None:
        with open(self.path("used"), "w") as file:
            file.write(str(max(size, 0)))

    @property
    def expired_until(self) -> float:
        """When the newest record that has expired was written."""
        text = self.read(".", "expired")
        return float(text) if text else 0

    def note_expiry(self, written_at: float) -> None:
        self.write(".", "expired", str(max(written_at, self.expired_until)).encode())

    def _reserve(self, size: int) -> None:
        if (lacking := on_disk(size) - self._reserved) <= 0:
            return
        disk = os.statvfs(self.folder)
        spare = min(_SPARE, _SPARE_SHARE * disk.f_blocks * disk.f_frsize)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < lacking + spare:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        for wanted in (max(lacking, _RESERVED_AT_ONCE), lacking):
            if self._count(wanted, within=self.limit):
                self._reserved += wanted
                return
        raise StoreFull

    def _count(self, more: int, within: int | None = None) -> bool:
        """Add to the bytes used, under a lock, since several snapshots may be copying at once."""
        if more:
            with lock(self.path("used.lock"), alone=True):
                used = self.used + more
                if within is not None and used > within:
                    return False
                self.note_used(used)
        return True

    def _size(self, kind: str, name: str) -> int:
        try:
            return on_disk(os.path.getsize(self.path(kind, name))) if kind != "." else 0
        except FileNotFoundError:
            return 0

    @property
    def _temp(self) -> str:
        return self.path("drafts", str(os.getpid()))

    def _put(self, path: str) -> None:
        try:
            os.replace(self._temp, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            os.replace(self._temp, path)


def on_disk(size: int) -> int:
    return max(1, -(-size // _BLOCK)) * _BLOCK


def key_of(text: str) -> str:
    """A file name that stands for a path."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


@contextmanager
def lock(path: str, *, alone: bool) -> Iterator[None]:
    """A file lock, which holds between threads as between processes, and ends with its holder."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child forked meanwhile has the file open too.
        os.close(descriptor)

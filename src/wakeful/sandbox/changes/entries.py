"""What a snapshot knows of one file, folder or link."""

import os
import stat
from typing import Final, NamedTuple

SECOND = 10**9
TICK = SECOND // 50
"""The clock that stamps files is coarse, and lags by up to this."""

Row = tuple[int, int, int, int, int, int, int, str | None]
"""An entry as a plain tuple, which is several times quicker to make, store and load."""
SIZE: Final = 1
MTIME: Final = 2
CTIME: Final = 3
INODE: Final = 4
CONTENT: Final = 7


class Entry(NamedTuple):
    """`content` is the name of a file's copy, a link's target, or "" for any other kind.

    It is None for a file that was not copied, and for a folder that was not listed.
    """

    mode: int
    size: int
    mtime: int
    ctime: int
    inode: int
    user: int
    group: int
    content: str | None

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


def entry_of(row: Row | None) -> Entry | None:
    return None if row is None else Entry(*row)


def stamp_of(found: os.stat_result) -> tuple[int, int, int, int, int, int, int]:
    """All of an entry but its content."""
    return (
        found.st_mode,
        found.st_size,
        found.st_mtime_ns,
        found.st_ctime_ns,
        found.st_ino,
        found.st_uid,
        found.st_gid,
    )


def alike(one: Entry | None, other: Entry | None) -> bool:
    """Whether they are known to have the same content, mode and owner. Times do not count."""
    if one is None or other is None:
        return one is other
    if (one.mode, one.user, one.group) != (other.mode, other.user, other.group):
        return False
    if one.is_folder:
        return True
    if one.content is None or other.content is None:
        return one[:CONTENT] == other[:CONTENT]
    return one.content == other.content


def identity(entry: Entry | None) -> Entry | None:
    """The part of an entry that stays the same when a file is renamed or linked."""
    return None if entry is None else entry._replace(ctime=0, content=None)


def latest(ctime: int) -> int:
    """The latest time at which a change with this stamp happened. Some systems round by 2 s."""
    return ctime + (0 if ctime % SECOND else 2 * SECOND)


def is_settled(ctime: int, seen_at: int) -> bool:
    """Whether any change after that moment must have got a later stamp."""
    return latest(ctime) + TICK < seen_at

"""Classifies the files of a git repository, so that an undo leaves it consistent.

Git itself is never run here: the repository's settings may be a run's.
"""

import hashlib
import os
import re
from collections.abc import Collection, Container

SIGNS_OF_COMMITS = ("HEAD", "logs/HEAD", "reftable/tables.list")
"""One of these changes with each commit or checkout."""

# Patterns for a path within the repository's own folder.
OBJECT = r"objects/([0-9a-f]{2}(/[0-9a-f]{38,62})?|pack(/[^/]+)?)|lfs/objects(/[0-9a-f]+){0,3}"
POSITION = r"(worktrees/[^/]+/)?(HEAD|index|packed-refs|logs/HEAD|refs/heads/.+|reftable/.+)"
"""Where the branches and the checkout stand."""
CONFIGURATION = r"(worktrees/[^/]+/)?(config(\.worktree)?|commondir|hooks(/.+)?|info(/.+)?)"
"""The files that make git run or skip things."""
BOOKKEEPING = (
    rf"{OBJECT}|{POSITION}|(worktrees/[^/]+/)?([A-Z_]+(HEAD|MSG|MODE|MERGE)|sharedindex\.\w+)|"
    r"(refs|logs|branches|reftable)(/.+)?|objects(/info(/packs|/commit-graph.*)?)?|"
    r"hooks(/[\w-]+\.sample)?|info(/refs)?|description|shallow"
)
"""The files that are of no interest to a person who reads a diff."""


def is_repository(folder: str, paths: Container[str]) -> bool:
    """Judged by content, as git does, since a bare repository may have any name."""
    return all(f"{folder}/{name}" in paths for name in ("HEAD", "objects", "refs"))


def locate(path: str, repositories: Collection[str]) -> tuple[str, str] | None:
    """The innermost repository that the path is in, and the path within that."""
    folder = path
    while repositories and folder != "/":
        if folder in repositories:
            return folder, path[len(folder) + 1 :]
        folder = os.path.dirname(folder)
    return None


def is_a(pattern: str, inner: str) -> bool:
    return re.fullmatch(pattern, inner) is not None


def staged(index: bytes) -> list[bytes]:
    """What an index stages, without the file times that any `git status` writes anew.

    The format is gitformat-index(5). What is not understood is given whole.
    """
    version, count = int.from_bytes(index[4:8]), int.from_bytes(index[8:12])
    if index[:4] != b"DIRC" or version not in (2, 3, 4):
        return [index]
    id_size = 32 if hashlib.sha256(index[:-32]).digest() == index[-32:] else 20
    entries, start = [], 12
    for _ in range(count):
        flags = start + 40 + id_size
        name = flags + (4 if int.from_bytes(index[flags : flags + 2]) & 0x4000 else 2)
        # In version 4 a name starts with how much of the last one to drop, which may be 0.
        if (end := index.find(b"\0", _after_number(index, name) if version == 4 else name)) < 0:
            return [index]
        entries.append(index[start + 24 : start + 28] + index[start + 40 : end])
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
    return entries


def _after_number(data: bytes, start: int) -> int:
    while start < len(data) and data[start] & 0x80:
        start += 1
    return start + 1

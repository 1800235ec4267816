"""What a confined process may do. The tool child imports this, so it must stay quick to load."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

Rules = Mapping[str, bool]
"""Real paths, each opened or closed with all below it. The nearest rule above a path decides."""

_MISSING = re.compile("no such file|can't cd|ENOENT", re.IGNORECASE)
_PATH = re.compile(r"(?<![\w./:])(?:\.\.)?/[^\s'\"`:,]+")
_IN_TMP = re.compile(r"(?<![\w./}~-])/tmp/[^\s/'\"`;&|)]+")
_LOOKED_AT, _MOST_LINKS = 4000, 40


class Policy(NamedTuple):
    reads: Rules
    writes: Rules
    network: bool = True
    sockets: tuple[str, ...] = ()
    """Where it may connect to a local socket that some other command made."""
    terminals: bool = False
    """Whether it may open pseudo-terminals of its own."""
    aliases: tuple[str, ...] = ()
    """Paths by which tools look for what is open, and which may lead there through links."""
    listed: tuple[str, ...] = ()
    """Folders that cannot be read, but whose files must not seem to be missing."""

    def require(self, path: str, *, write: bool = False) -> None:
        real = os.path.realpath(path)
        if not allows(self.writes if write else self.reads, real):
            verb = "write" if write else "read"
            # The shell may have a /tmp of its own. Not $TMPDIR, which no file tool expands.
            is_the_shells = is_within(real, "/tmp") and not os.path.exists(real)
            shared = " To share a file with the shell, keep it in the workspace." * is_the_shells
            raise PermissionError(
                f"The sandbox does not let this task {verb} {real}. "
                f"The owner can open it with --allow-{verb}.{shared}"
            )

    def reading_only(self, *folders: str, but: str | None) -> "Policy":
        """Without the system's folders and the like, which it opens so that programs can run."""
        folders = tuple(map(os.path.realpath, folders))
        reads = {it: True for it in folders if allows(self.reads, it)}
        reads |= {it: is_open for it, is_open in self.reads.items() if is_within(it, *folders)}
        return self._replace(reads=reads | ({os.path.realpath(but): False} if but else {}))

    def names_own_tmp(self, command: str) -> bool:
        """Whether it names a place that, with namespaces, is in the run's own /tmp."""
        shown = {it for path, is_open in self.reads.items() if is_open for it in lineage(path)}
        return not allows(self.reads, "/tmp") and not shown.issuperset(_IN_TMP.findall(command))

    def names_hidden(self, output: str, folder: str) -> bool:
        """Whether a command in this folder missed a file that the sandbox may be hiding."""
        lines = (line for line in output[-_LOOKED_AT:].splitlines() if _MISSING.search(line))
        return any(
            not allows(self.reads, os.path.normpath(os.path.join(folder, path)))
            for line in lines
            for path in _PATH.findall(line)
        )


def allows(rules: Rules, path: str) -> bool:
    return next((rules[it] for it in lineage(path) if it in rules), False)


def lineage(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    yield path
    while len(path) > 1 and "/" in path:  # os.path.dirname takes several times as long.
        yield (path := path.rpartition("/")[0] or "/")


def is_within(path: str, *folders: str) -> bool:
    return any(it in folders for it in lineage(path))


def mixed_folders(rules: Rules) -> set[str]:
    """Those that have a closed place somewhere below them."""
    closed = (path for path, is_open in rules.items() if not is_open)
    return {folder for path in closed for folder in lineage(os.path.dirname(path))}


def open_trees(rules: Rules) -> Iterator[str]:
    """The paths that are open with all below them. A mixed folder is opened entry by entry."""
    mixed = mixed_folders(rules)
    yield from (path for path, is_open in rules.items() if is_open and path not in mixed)
    for folder in mixed:
        if allows(rules, folder):
            paths = (entry.path for entry in entries(folder) if not entry.is_symlink())
            yield from (path for path in paths if path not in mixed and path not in rules)


def entries(folder: str) -> list[os.DirEntry[str]]:
    """None if the folder is missing or cannot be listed."""
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError:
        return []


def links_to(path: str) -> Iterator[str]:
    """Each link that is followed on the way to this path."""
    done, left, links = "/", path.split("/"), 0
    while left and links < _MOST_LINKS:
        step = os.path.normpath(os.path.join(done, left.pop(0)))
        if os.path.islink(step):
            yield step
            target = os.readlink(step)
            done = "/" if os.path.isabs(target) else done
            left[:0], links = target.split("/"), links + 1
        else:
            done = step

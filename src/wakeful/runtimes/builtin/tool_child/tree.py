"""Listing and searching folders."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from wakeful.runtimes.builtin.tool_child.bounds import permitted
from wakeful.runtimes.builtin.tool_child.files import lines_of

MOST_LINES = 1000
LONGEST_MATCH = 2000
_NOT_ENTERED = {".git", ".hg", ".venv", "node_modules", "__pycache__"}


def list_files(path: str, glob: str) -> Iterator[str]:
    top = permitted(path)
    if glob:
        return _capped(map(str, _walk(top, glob)))
    with os.scandir(top) as entries:
        return _capped(iter(sorted(e.name + "/" * os.path.isdir(e) for e in entries)))


def search_files(pattern: str, path: str, glob: str) -> Iterator[str]:
    try:
        wanted = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"`pattern` is not a regular expression: {error}.") from None
    top = permitted(path)
    if top.is_file():
        return _capped(_matches(wanted, top))
    return _capped(_matches_below(wanted, top, glob or "*"))


def _matches_below(wanted: re.Pattern[str], top: Path, glob: str) -> Iterator[str]:
    for file in _walk(top, glob):
        with suppress(OSError, ValueError):  # Unreadable or binary.
            if file.is_file():
                yield from _matches(wanted, file)


def _matches(wanted: re.Pattern[str], file: Path) -> Iterator[str]:
    for number, line in enumerate(lines_of(file), 1):
        if wanted.search(line):
            # Whole or not at all: the host could not mask a secret that was cut in two here.
            shown = line if len(line) <= LONGEST_MATCH else f"[{len(line):,} characters]"
            yield f"{file}:{number}: {shown}"


def _walk(top: Path, glob: str) -> Iterator[Path]:
    os.scandir(top).close()  # os.walk would pass a missing folder off as an empty one.
    globs = {glob, glob.replace("**/", "")}
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(set(folders) - _NOT_ENTERED)
        below = os.path.relpath(folder, top)
        for name in sorted(names):
            spellings = (name, os.path.normpath(os.path.join(below, name)))
            if any(fnmatchcase(spelling, g) for spelling in spellings for g in globs):
                yield Path(folder, name)


def _capped(lines: Iterator[str]) -> Iterator[str]:
    yield from itertools.islice(lines, MOST_LINES)
    if next(lines, None) is not None:
        yield f"[Stopped at {MOST_LINES} results. Narrow `path` or `glob`]"

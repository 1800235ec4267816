"""Finding and reading the task files under a path. The CLI imports this, so keep it light."""

import os
from collections.abc import Iterator
from typing import NoReturn

from wakeful.config.home import read_start
from wakeful.errors import WakefulError, msg

LARGEST_FILE = 512 * 1024
MOST_FILES = 100_000
_PART = 256 * 1024  # In characters, of which JSON makes six bytes at worst.


def canonical_path(path: str, *, may_be_gone: bool = False) -> str:
    """The canonical path of a file or folder. A link to a file keeps its own name."""
    if not (may_be_gone or os.path.lexists(path)):
        raise WakefulError("file_unreadable", "There is no file or folder {path}.", path=path)
    if os.path.isdir(path) or not os.path.lexists(path):
        return os.path.realpath(path)
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def find_files(place: str) -> list[str]:
    if not os.path.isdir(place):
        return [place] if os.path.lexists(place) else []
    found = []
    for folder, names in _walk(place):
        found += [os.path.join(folder, name) for name in names if _is_read(name)]
        if len(found) > MOST_FILES:
            raise too_many(place)
    return sorted(found)


def yaml_warnings(place: str) -> list[str]:
    """Name the *.yaml files, whose author would otherwise believe that they were applied."""
    found = sorted(
        os.path.relpath(os.path.join(folder, name), place)
        for folder, names in (_walk(place) if os.path.isdir(place) else ())
        for name in names
        if name.lower().endswith((".yaml", ".yml")) and not name.startswith(".")
    )
    named = ", ".join(found[:3]) + f" and {len(found) - 3:,} more" * (len(found) > 3)
    why = msg(
        "Passed over {files}: a task file is a *.md, with its YAML as front matter.", files=named
    )
    return [why] if found else []


def covers(place: str, path: str) -> bool:
    """Whether `find_files(place)` would give this file, if it were there."""
    inside = path.removeprefix(f"{place.rstrip('/')}/")
    *folders, name = inside.split("/")
    return path == place or (inside != path and _is_read(name) and all(map(_is_entered, folders)))


def read_file(path: str) -> str:
    if not os.path.isfile(path):  # Opening a pipe would wait for ever.
        raise WakefulError("file_unreadable", "{path} is missing, or is not a file.", path=path)
    text = read_start(path, path, LARGEST_FILE + 1)
    require_small(path, text)
    return text


def read_files(paths: list[str]) -> Iterator[dict[str, str]]:
    """The files' texts by path, in parts that each fit in a request."""
    part: dict[str, str] = {}
    size = 0
    for path in paths:
        text = read_file(path)
        if part and size + len(path + text) > _PART:
            yield part
            part, size = {}, 0
        part[path] = text
        size += len(path + text)
    yield part


def require_small(path: str, text: str) -> None:
    if len(text.encode(errors="replace")) > LARGEST_FILE:
        raise WakefulError(
            "task_file_too_large",
            "{path}:1: It is over the limit of {most} KiB. Keep the bulk in another file, "
            "outside the folder or not named *.md.",
            path=path,
            most=LARGEST_FILE // 1024,
        )


def too_many(place: str) -> WakefulError:
    return WakefulError(
        "too_many_files",
        "{place} is over the limit of {most:,} files or 256 MiB. Apply it in parts.",
        place=place,
        most=MOST_FILES,
    )


def _walk(place: str) -> Iterator[tuple[str, list[str]]]:
    for folder, folders, names in os.walk(place, onerror=_refuse):
        folders[:] = filter(_is_entered, folders)
        yield folder, names


def _is_entered(folder: str) -> bool:
    return not folder.startswith(".") and folder != "node_modules"


def _is_read(name: str) -> bool:
    stem, extension = os.path.splitext(name.lower())
    return extension in (".md", ".markdown") and stem != "readme" and not stem.startswith(".")


def _refuse(error: OSError) -> NoReturn:
    raise WakefulError(
        "file_unreadable", "Cannot read {path}: {why}.", path=error.filename, why=error.strerror
    )

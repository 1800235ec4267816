"""The files that the owner has said a task only reads as data, so that they need no approval."""

import glob
import json
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath

from wakeful.config.home import Home, write_private
from wakeful.errors import WakefulError
from wakeful.sandbox.policy import lineage

MOST_MARKS = 100


class DataMarks:
    """One task's: what is data to one command may be code to another."""

    def __init__(self, home: Home, task_id: str) -> None:
        self._file = home.path("sandbox", "data", task_id)

    def all(self) -> list[str]:
        """Real paths, whose names may have `*`, `?` and `[…]` in them."""
        try:
            with open(self._file, "rb") as file:
                return list(json.load(file))
        except (FileNotFoundError, ValueError):
            return []

    def change(self, add: list[str], remove: list[str]) -> bool:
        """Whether anything changed."""
        marks, gone = self.all(), set[str]()
        for path in remove:
            if not (named := {path, _real(path), _pattern(_real(path))}.intersection(marks)):
                known = f"Its marks are: {', '.join(marks)}." if marks else "It has no marks."
                raise WakefulError(
                    "mark_not_found",
                    "{path} is not marked as data. {known}",
                    path=path,
                    known=known,
                )
            gone |= named
        new = sorted({*marks, *map(_checked, add)} - gone)
        if len(new) > MOST_MARKS:
            raise WakefulError(
                "input_invalid",
                "A task can have {most_marks} marks. Use a pattern, as in 'charts/*.png'.",
                most_marks=MOST_MARKS,
            )
        if not new:
            self.forget()
        elif new != marks:
            os.makedirs(os.path.dirname(self._file), exist_ok=True)
            write_private(self._file, json.dumps(new))
        return new != marks

    def forget(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._file)

    def among(self, paths: Iterable[str]) -> set[str]:
        marks = self.all()
        marked = (it for it in paths if any(it == m or PurePath(it).match(m) for m in marks))
        return set(filter(can_be_data, marked))


def can_be_data(path: str) -> bool:
    """A link, hard or not, could have the command send some other file."""
    with suppress(OSError):
        found = os.lstat(path)
        return stat.S_ISREG(found.st_mode) and found.st_nlink == 1 and not _is_gits(path)
    return False


def _is_gits(path: str) -> bool:
    return any(name.endswith(".git") for name in path.split("/"))


def _real(path: str) -> str:
    folder, name = os.path.split(os.path.normpath(path))
    return os.path.join(os.path.realpath(folder), name)


def _checked(path: str) -> str:
    if os.path.isdir(real := _real(path)):
        raise WakefulError(
            "path_invalid",
            "{path} is a folder. Name a file, or a pattern such as '{path}/*.png'.",
            path=path,
        )
    if _is_gits(real) or (os.path.lexists(real) and not can_be_data(real)):
        raise WakefulError(
            "path_invalid",
            "{path} cannot be data: only a plain file can, and no link or file of git's.",
            path=path,
        )
    if "**" in real and not os.path.lexists(real):
        raise WakefulError(
            "path_invalid",
            "{path} has **, which marks do not know. Give each level, as in '*/*.png'.",
            path=path,
        )
    return _pattern(real)


def _pattern(real: str) -> str:
    """What exists stands for itself: a folder `Reports [2024]`, or a file that a run named `*`."""
    there = next(it for it in lineage(real) if os.path.lexists(it))
    return glob.escape(there) + real[len(there) :]

"""A draft gets no command, secret, webhook or folder that the person's own words do not name."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from wakeful.drafting.proposal import PATHS
from wakeful.errors import WakefulError

_PATH_LETTER = r"[A-Za-z0-9_~/-]"


def require_asked_for(fields: dict[str, Any], words: str, folder: str) -> None:
    for key, value in _each(fields, "script", "watchCommand"):
        if not _names(words, value):
            raise _unasked(key, value, "Leave it out, and say what to do in a prompt.")
    for key, value in _each(fields, "secrets"):
        if not _names(words, value):
            raise _unasked(key, value, "Leave it out.")
    if fields.get("onWebhook") and "hook" not in words.casefold():
        raise _unasked("schedule", "onWebhook", "To notice a change, give a watch and every.")
    places = [folder]
    for key, path in _each(fields, *PATHS):  # The workspace comes first.
        is_inside = any(PurePath(path).is_relative_to(place) for place in places)
        if os.path.isabs(path) and not is_inside and not _names_path(words, path, key, folder):
            raise _unasked(key, path, "Copy the person's path exactly, or leave it out.")
        if key == "workspace":
            places.append(path)


def _each(fields: dict[str, Any], *keys: str) -> Iterator[tuple[str, str]]:
    for key in filter(fields.get, keys):
        for value in fields[key] if isinstance(fields[key], list) else [fields[key]]:
            yield key, value


def _names_path(words: str, path: str, key: str, folder: str) -> bool:
    # To name a folder is to allow a watch on what is in it.
    above = () if key in ("workspace", "allowWrite") else PurePath(path).parents[:-1]
    home = os.path.expanduser("~")
    return any(
        _names(words, spelling)
        for it in (path, *map(str, above))
        for spelling in (it, f"~/{os.path.relpath(it, home)}", os.path.relpath(it, folder))
    )


def _names(words: str, text: str) -> bool:
    """As a whole: `~/projects` is not named by `~/projects/api`, nor `rm` by `form`."""
    whole = r"\s+".join(map(re.escape, text.split()))
    return bool(re.search(rf"(?<!{_PATH_LETTER}){whole}/?(?!\.?{_PATH_LETTER})", words))


def _unasked(key: str, value: str, fix: str) -> WakefulError:
    return WakefulError("not_asked_for", f"The person did not write the {key} {value!r}. {fix}")

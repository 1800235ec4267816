"""When confined runs could write where, and so which files they may have changed.

No system tells an ordinary user who wrote a file. But the kernel stamps each change with a time
that no confined process can set. Going by that needs no list of the files that matter, so it holds
also for a task that is made later, while the run still works, and after a crash.
"""

import hashlib
import json
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from wakeful.config.home import Home, write_private
from wakeful.sandbox.policy import lineage
from wakeful.sandbox.scratch import remove_scratch, scratch_folder

_THIS_HOST = secrets.token_hex(8)
_SECOND = 10**9
_ANYWHERE = "*"
_Span = tuple[int, float, str]
"""Its start and end in nanoseconds, and its run."""
_lock = threading.RLock()  # A span must not be missed as it moves from `open` to `closed`.


class Journal:
    def __init__(self, home: Home) -> None:
        self._home, self._folder = home, Path(home.path("sandbox"))
        self._open, self._closed = self._folder / "open", self._folder / "closed"
        self._approved = self._folder / "approved"

    @property
    def is_empty(self) -> bool:
        return not self._open.exists()

    def begin(self, run_id: str, folders: list[str], start: int | None = None) -> None:
        self._open.mkdir(parents=True, exist_ok=True)
        draft = self._folder / run_id
        draft.touch()
        # From the clock that stamps files, and kept as content, since a run can set a file's times.
        start = start or draft.stat().st_ctime_ns
        draft.write_text(json.dumps({"host": _THIS_HOST, "start": start, "folders": folders}))
        draft.replace(self._open / run_id)

    def end(self, run_id: str, at: int | None = None) -> None:
        span = self._open / run_id
        with _lock, suppress(FileNotFoundError):
            about = _read(span)
            line = f"\n{about['start']} {at or time.time_ns()} {run_id}"
            self._closed.mkdir(exist_ok=True)
            for folder in (*about["folders"], _ANYWHERE):
                with (self._closed / _key(folder)).open("a") as spans:
                    spans.write(line)
            span.unlink()

    def recover(self) -> None:
        """End the spans that a dead host left open."""
        for span in list(self._open.glob("*")):
            with suppress(FileNotFoundError):
                if _read(span)["host"] != _THIS_HOST:
                    self.end(span.name)
                    remove_scratch(scratch_folder(self._home, span.name))

    def adopt(self, other: "Journal") -> None:
        """Add a backup's spans. Workspaces are not rolled back, so none here may be dropped."""
        other.recover()
        for source in other._closed.glob("*"):
            self._open.mkdir(parents=True, exist_ok=True)
            self._closed.mkdir(exist_ok=True)
            with (self._closed / source.name).open("a") as spans:
                spans.write(source.read_text())

    def unapproved(self, paths: Iterable[str]) -> dict[str, str]:
        """Those of the files that a confined run may have changed last, each with that run."""
        changes = {}
        for path in paths:
            with suppress(FileNotFoundError, NotADirectoryError):
                changes[path] = os.lstat(path).st_ctime_ns
        spans = cache(self._spans)
        with _lock:
            writers = {path: _writer(path, changed, spans) for path, changed in changes.items()}
        return {
            path: run_id
            for path, run_id in writers.items()
            if run_id and not self._approval(path, changes[path]).exists()
        }

    def approve(self, path: str) -> None:
        """As it is now: the next change undoes this."""
        self._approved.mkdir(parents=True, exist_ok=True)
        write_private(str(self._approval(path, os.lstat(path).st_ctime_ns)), "")

    def _approval(self, path: str, changed: int) -> Path:
        """A fleet shares these, and each of its hosts may have its own file at that path."""
        return self._approved / f"{_key(path)}-{changed}"

    def _spans(self, folder: str) -> list[_Span]:
        spans: list[_Span] = []
        for run_id in os.listdir(self._open):  # Unlike glob, it fails if it cannot look.
            about = _read(self._open / run_id)
            if folder in (*about["folders"], _ANYWHERE):
                spans.append((about["start"], float("inf"), run_id))
        with suppress(FileNotFoundError), (self._closed / _key(folder)).open() as lines:
            # A full disk may have cut a line short. Its span is then still open.
            whole = (words for words in map(str.split, lines) if len(words) == 3)
            spans += [(int(start), int(end), run_id) for start, end, run_id in whole]
        return spans


def _writer(path: str, changed: int, spans: Callable[[str], list[_Span]]) -> str | None:
    # Some file systems round times down to one or two seconds.
    latest = changed + (0 if changed % _SECOND else 2 * _SECOND)
    if not any(start <= latest for folder in lineage(path) for start, _, _ in spans(folder)):
        return None
    # A run that cannot write the file can still move its change time, as chmod does.
    during = (run for start, end, run in spans(_ANYWHERE) if start <= latest and changed <= end)
    return next(during, None)


def _read(span: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(span.read_text()))
    except ValueError:  # The power failed before it reached the disk.
        return {"host": "", "start": span.stat().st_mtime_ns, "folders": ["/"]}


def _key(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:32]

"""Keeping the journal small, without releasing any file that it holds."""

import os
from bisect import bisect_left, bisect_right
from contextlib import suppress

from wakeful.config.home import write_private
from wakeful.sandbox.changes.entries import CTIME, SECOND, latest
from wakeful.sandbox.changes.journal import MOST_SPANS, Journal, Span, content_of, line_of
from wakeful.sandbox.changes.snapshot import Snapshot
from wakeful.sandbox.changes.store import Store

_ROUNDS = 3


def compact(journal: Journal, store: Store) -> None:
    for key, folder in journal.overgrown().items():
        with journal.locked():
            spans = journal.spans("closed", key)
        times = _change_times(folder)
        fewer = shrink(spans, None if times is None else times + _times_before_runs(store))
        with journal.locked():
            since = journal.spans("closed", key)[len(spans) :]
            write_private(journal.path("closed", key), "".join(map(line_of, [*fewer, *since])))


def shrink(spans: list[Span], times: list[int] | None) -> list[Span]:
    """`times` are when each file in the folder last changed, if that is known.

    Change times only move forward, so a past span in which no file's falls can hold nothing again.
    """
    spans, known = sorted(set(spans)), sorted(times or ())
    if times is not None:
        rounded = sorted(it for it in known if latest(it) != it)
        # The first stays, as it says since when a run could write there at all.
        spans[1:] = [it for it in spans[1:] if _matters(it, known, rounded)]
    if len(spans) <= MOST_SPANS:
        return spans

    def cost(after: int) -> tuple[int, int]:
        """Of closing a gap: the files that would then be held for nothing, and its length."""
        end, start = spans[after - 1][1], spans[after][0]
        return bisect_left(known, start) - bisect_right(known, end), start - end

    closed = set(sorted(range(1, len(spans)), key=cost)[: len(spans) - MOST_SPANS])
    fewer: list[Span] = []
    for number, (start, end, run_id) in enumerate(spans):
        if number in closed:
            start, end_before, _ = fewer.pop()
            end, run_id = max(end, end_before), "earlier-runs"
        fewer.append((start, end, run_id))
    return fewer


def forget_stale_findings(journal: Journal) -> None:
    for shard in journal.names("findings"):
        stale = {
            path: finding
            for path, finding in journal.findings(shard).items()
            if _is_stale(path, *finding)
        }
        with journal.locked():
            if stale:
                found = journal.findings(shard).items()
                journal.save_findings(shard, {k: it for k, it in found if stale.get(k) != it})


def _is_stale(path: str, changed: int, content: str | None, run_id: str | None) -> bool:
    try:
        return os.lstat(path).st_ctime_ns != changed and not (
            run_id and content_of(path) == content
        )
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError:
        return False


def _times_before_runs(store: Store) -> list[int]:
    """When a live run ends, the journal is asked about the files as they were at its start."""
    with store.locked():
        started = (Snapshot.load(store.read("started", it)) for it in store.names("started"))
        return [row[CTIME] for snapshot in started if snapshot for row in snapshot.rows.values()]


def _matters(span: Span, times: list[int], rounded: list[int]) -> bool:
    start, end, _ = span
    if bisect_right(times, end) > bisect_left(times, start):
        return True
    return bisect_right(rounded, end) > bisect_left(rounded, start - 2 * SECOND)


def _change_times(root: str) -> list[int] | None:
    """None unless it surely saw every file, even one whose folder was renamed meanwhile."""
    times: list[int] = []
    listed: dict[str, tuple[int, int]] = {}
    waiting = [root]
    try:
        if not os.path.isdir(root):
            return [os.lstat(root).st_ctime_ns]
        for _ in range(_ROUNDS):
            while waiting:
                with suppress(FileNotFoundError, NotADirectoryError):
                    waiting += _list(waiting.pop(), listed, times)
            if not (waiting := [it for it, was in listed.items() if _version(it) != was]):
                return times
            listed = {it: was for it, was in listed.items() if _version(it) == was}
    except OSError:
        pass
    return None


def _list(folder: str, listed: dict[str, tuple[int, int]], times: list[int]) -> list[str]:
    listed[folder], inner = _version(folder), []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    times.append(entry.stat(follow_symlinks=False).st_ctime_ns)
            elif entry.path not in listed:
                inner.append(entry.path)
    return inner


def _version(folder: str) -> tuple[int, int]:
    with suppress(FileNotFoundError, NotADirectoryError):
        found = os.lstat(folder)
        return found.st_ino, found.st_ctime_ns
    return 0, 0

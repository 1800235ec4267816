"""Derives the journal's findings from two snapshots: which files changed, and which did not."""

import os
from contextlib import suppress

from wakeful.sandbox.changes import git
from wakeful.sandbox.changes.entries import Entry, alike, is_settled
from wakeful.sandbox.changes.journal import Finding, JournalView
from wakeful.sandbox.changes.record import AFTER, Record, Sides


def writers_before(journal: JournalView, record: Record) -> dict[str, str]:
    """The earlier runs that the record's files were held for."""
    files = ((path, old) for path, (old, _) in record.sides.items() if _can_hold(record, path, old))
    return {path: run for path, old in files if old and (run := _writer(journal, path, old))}


def of_run(
    journal: JournalView, record: Record, run_id: str, touched: dict[str, Sides], seen_at: int
) -> dict[str, Finding | None]:
    findings: dict[str, Finding | None] = {}
    for path, (old, new) in touched.items():
        if not (new and _can_hold(record, path, new)):
            if _can_hold(record, path, old):
                findings[path] = None
        elif old and alike(old, new):
            writer = _writer(journal, path, old)
            # Through a new hard link, a run that cannot write this folder could change it later.
            if writer or (is_settled(new.ctime, seen_at) and not _has_other_names(path)):
                findings[path] = new.ctime, new.content, writer
        # Or a run that worked within this one's time has told of that very change.
        elif not ((known := journal.finding(path)) and known[0] == new.ctime and known[2]):
            findings[path] = new.ctime, new.content, run_id
    return findings


def of_restore(
    journal: JournalView, record: Record, run_id: str, side: int, touched: dict[str, Sides]
) -> dict[str, Finding | None]:
    """A file is held as it was when it last had that content. Any other edit stays held."""
    findings: dict[str, Finding | None] = {}
    for path, (old, new) in touched.items():
        sides = record.sides.get(path, (None, None))
        if not (new and _can_hold(record, path, new)):
            continue
        is_as_wanted = (wanted := sides[side]) and alike(new, wanted)
        if old and alike(old, new) and not (is_as_wanted and record.is_half_restored):
            findings[path] = new.ctime, new.content, _writer(journal, path, old)
        elif wanted and is_as_wanted:
            writer = run_id if side == AFTER and not alike(*sides) else record.writers.get(path)
            is_approved = journal.is_approved(path, wanted.ctime)
            findings[path] = new.ctime, new.content, None if is_approved else writer
    return findings


def _writer(journal: JournalView, path: str, entry: Entry) -> str | None:
    return journal.writer(path, entry.ctime, lambda: entry.content)


def _has_other_names(path: str) -> bool:
    with suppress(OSError):
        return os.lstat(path).st_nlink > 1
    return True


def _can_hold(record: Record, path: str, entry: Entry | None) -> bool:
    """Git's objects are many, and no command names one, so they are left to the spans."""
    if entry is None or not (entry.is_file or entry.is_link):
        return False
    place = git.locate(path, record.repositories)
    return not (place and git.is_a(git.OBJECT, place[1]))

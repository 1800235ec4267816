"""Removing old records and caches, and the copies that nothing names any more."""

import os
import stat
from collections import Counter
from collections.abc import Collection

from wakeful.sandbox.changes.entries import CONTENT
from wakeful.sandbox.changes.record import Record
from wakeful.sandbox.changes.snapshot import Snapshot, cache_name
from wakeful.sandbox.changes.store import Store, on_disk

_Listing = tuple[str, str]
"""A file that names copies: its kind and its name."""


def collect(store: Store, most: int, spared: Collection[_Listing] = ()) -> None:
    """Remove the oldest listings until `most` bytes are left. Call it with the store alone."""
    for name in store.names("drafts"):
        store.remove("drafts", name)
    uses: Counter[str] = Counter()
    found, needed = {}, {name for _, name in spared}
    for listing in [
        (it, name) for it in ("started", "records", "caches") for name in store.names(it)
    ]:
        if listing[0] == "caches" and listing[1] not in needed:
            store.remove(*listing)  # No run that worked there is left.
        else:
            cache, copies = _named_by(store, listing)
            needed.add(cache)
            uses.update(copies)
            found[listing] = os.stat(store.path(*listing))
    sizes = {
        start + rest: on_disk(os.path.getsize(store.copy_path(start + rest)))
        for start in store.names("copies")
        for rest in store.names(f"copies/{start}")
    }
    used = sum(size for digest, size in sizes.items() if uses[digest])
    used += sum(on_disk(it.st_size) for it in found.values())
    for listing in sorted(found, key=lambda it: found[it].st_mtime_ns):
        if used > most and listing[0] != "started" and listing not in spared:
            for digest in _named_by(store, listing)[1]:
                uses[digest] -= 1
                used -= 0 if uses[digest] else sizes.get(digest, 0)
            used -= on_disk(found[listing].st_size)
            store.remove(*listing)
            if listing[0] == "records":
                store.note_expiry(found[listing].st_mtime)
    for digest in sizes:
        if not uses[digest]:
            os.unlink(store.copy_path(digest))
    store.note_used(used)


def _named_by(store: Store, listing: _Listing) -> tuple[str, set[str]]:
    """The cache of its folders, and its copies."""
    if listing[0] == "records" and (record := Record.load(store, listing[1])):
        return cache_name(record.area), record.copies()
    if listing[0] != "records" and (snapshot := Snapshot.load(store.read(*listing))):
        files = (row[CONTENT] for row in snapshot.rows.values() if stat.S_ISREG(row[0]))
        return cache_name(snapshot.area), set(filter(None, files))
    return "", set()

"""Tells which of a feed's entries have been seen before.

Ids cannot be trusted: feeds omit them, repeat them and renumber them. So an entry is matched by
several traits, the surest combination first, and a remembered entry accounts for only one.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from wakeful.activation.compare import ENTRIES_REMEMBERED, Finding, entry_key, entry_news
from wakeful.activation.memory import digest
from wakeful.activation.watcher import Entry, Feed


class _Traits(NamedTuple):
    """A short digest of each, or "" for one that the entry lacks."""

    id: str
    link: str
    title: str
    text: str
    date: str


_Key = Callable[[_Traits], tuple[str, ...] | None]
_SAME_ENTRY: list[_Key] = [
    lambda it: it,
    lambda it: it[1:] if it.link or it.date else None,  # It was renumbered.
    lambda it: (it.id, it.link, it.title, it.text),  # Its date moved.
    lambda it: (it.id, it.link, it.title, it.date),  # Its text was edited.
]
# An id that no other entry has had vouches for an edit, unless too little else is left.
_SAME_ID: list[_Key] = [
    lambda it: (it.id, it.link),
    lambda it: (it.id, it.title, it.date),
    lambda it: (it.id, it.text, it.title) if it.text else None,
    lambda it: (it.id, it.text, it.date) if it.text and it.date else None,
]


def compare_feed(before: Any, feed: Feed) -> Finding:
    state = {"entries": [], "old": before} if isinstance(before, list) else before or {}
    known = [_Traits(*line.split(",")) for line in state.get("entries", ())]
    present = {_traits(entry): entry for entry in feed.entries}
    matches = _match(list(present), known)
    unmatched = {traits: entry for traits, entry in present.items() if traits not in matches}
    new, old = _without_old(unmatched, state.get("old", []), feed.doubt_old_ids)
    news = entry_news([entry.description for entry in new]) if new else None
    # Some feeds date every entry anew on each visit, which must not cost a write each time.
    edited = any(now[:-1] != then[:-1] for now, then in matches.items())
    if not unmatched and not edited and isinstance(before, dict):
        return Finding(before, None, feed.hint)
    accounted = set(matches.values())
    gone = [it for it in known if it not in accounted][-ENTRIES_REMEMBERED:]
    lines = [",".join(traits) for traits in (*gone, *present)]
    return Finding({"entries": lines, "old": old}, news, feed.hint)


def _traits(entry: Entry) -> _Traits:
    parts = entry.id, entry.link, entry.title, entry.text, entry.date
    return _Traits(*(part and digest(part)[:12] for part in parts))


def _match(present: list[_Traits], known: list[_Traits]) -> dict[_Traits, _Traits]:
    """The remembered entry that each present one is, for those that have one."""
    matches: dict[_Traits, _Traits] = {}

    def pair(candidates: list[_Traits], key: _Key) -> None:
        # Beside a twin that is accounted for, what differs is what tells entries apart.
        twins = {key(it) for it in matches}
        wanted = {key(it) for it in candidates if it not in matches} - twins - {None}
        if not wanted:
            return
        taken, free = set(matches.values()), defaultdict(list)
        for it in known:
            if key(it) in wanted and it not in taken:
                free[key(it)].append(it)
        for it in candidates:
            if it not in matches and (alike := free.get(key(it))):
                matches[it] = alike.pop()

    for key in _SAME_ENTRY:
        pair(present, key)
    if _is_renumbered(present, known):  # With other software come new dates and summaries too.
        pair(present, lambda it: (it.link, it.title))
    uses, old_uses = (Counter(it.id for it in side if it.id) for side in (present, known))
    for key in _SAME_ID:
        pair([it for it in present if uses[it.id] == old_uses[it.id] == 1], key)
    return matches


def _is_renumbered(present: list[_Traits], known: list[_Traits]) -> bool:
    """Whether no entry has kept its id: the feed has new ids, or numbers entries by position."""

    def shared(key: _Key) -> int:
        return len(set(map(key, present)) & set(map(key, known)) - {None})

    if shared(lambda it: (it.id, it.link, it.title)):
        return False
    # One title and link under a new id is more likely something that happened again.
    ids_moved = shared(lambda it: (it.id,) if it.id else None) > 0
    return ids_moved or shared(lambda it: (it.link, it.title)) > 1


def _without_old(
    unmatched: dict[_Traits, Entry], old: list[str], doubt: bool
) -> tuple[list[Entry], list[str]]:
    """The entries that a state of the old form did not know either, and its keys still unused."""
    if not old:
        return list(unmatched.values()), old
    keys = [entry_key(entry.old_id) for entry in unmatched.values()]
    uses = Counter(keys)
    told = {key for key in old if uses[key] == 1 or not doubt}
    new = [entry for key, entry in zip(keys, unmatched.values(), strict=True) if key not in told]
    return new, [key for key in old if key not in uses]

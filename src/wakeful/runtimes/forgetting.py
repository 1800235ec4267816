"""Finding the memories that a session was shown, so that an outdated one is not sent again."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial

Shown = tuple[str, str]
"""A memory's id, and its text as it was then."""

FORGOTTEN = "[a memory that has since been deleted or changed]"
_ID = r"mem_[0-9a-f]{12}"
_IN_BRIEFING = re.compile(rf"^- (?P<text>.+) \((?P<id>{_ID}), [\d-]{{10}}\)$", re.MULTILINE)
_IN_TERMINAL = re.compile(rf"(?P<id>{_ID})  (?P<text>.+)")
_IN_JSON = re.compile(rf'"(?P<id>{_ID})",\s*"profile":[^,]+,\s*"text":\s*(?P<text>"(\\.|[^"\\])*")')
_FINAL_STOPS = " .!。"


def memory_ids(history: str) -> set[str]:
    return set(re.findall(_ID, history))


def memories_in(text: str) -> set[Shown]:
    """The memories shown in a turn's context, or in a `memory` operation's reply."""
    if "mem_" not in text:
        return set()
    found = {
        (it["id"], it["text"])
        for form in (_IN_BRIEFING, _IN_TERMINAL)
        for it in form.finditer(text)
    }
    for it in _IN_JSON.finditer(text):
        with suppress(ValueError):
            found.add((it["id"], json.loads(it["text"])))
    return found


def outdated(shown: Iterable[Shown], current: Mapping[str, str]) -> set[Shown]:
    return {(memory_id, text) for memory_id, text in shown if current.get(memory_id) != text}


def is_quoted(text: str, lower_case: str) -> bool:
    return any(form in lower_case for form in _forms(text))


def eraser(texts: Iterable[str], note: str, spared: Iterable[str] = ()) -> Callable[[str], str]:
    """A function that replaces each of the texts with the note, except inside a spared text."""
    kept = {form for text in spared for form in _forms(text)}
    forms = sorted(kept.union(*map(_forms, texts)), key=len, reverse=True)
    pattern = re.compile("|".join(map(_whole_words, forms)) or "(?!)", re.IGNORECASE)
    return partial(pattern.sub, lambda found: found[0] if found[0].lower() in kept else note)


def _forms(text: str) -> set[str]:
    """The text as it would be quoted in a sentence and in JSON, in lower case."""
    bare = text.rstrip(_FINAL_STOPS) or text
    in_json = (json.dumps(bare, ensure_ascii=only)[1:-1] for only in (True, False))
    return {form.lower() for form in (bare, *in_json)}


def _whole_words(form: str) -> str:
    before = "(?<![A-Za-z0-9])" if form[0].isascii() and form[0].isalnum() else ""
    after = "(?![A-Za-z0-9])" if form[-1].isascii() and form[-1].isalnum() else ""
    return before + re.escape(form) + after

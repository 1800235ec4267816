"""Compares a watch's reading with its baseline, and describes what is new."""

import difflib
import hmac
import re
import secrets
from collections import Counter
from dataclasses import dataclass
from typing import Any

from wakeful.activation.memory import BaselineStore, digest
from wakeful.activation.watcher import Text
from wakeful.config.masking import Masker

ENTRIES_REMEMBERED = 20_000
_CONTEXT = 2
_MOST_LINES_ALIGNED = 2000  # Aligning takes quadratic time, or worse.

_RAW_BYTE = re.compile("[\udc80-\udcff]")
_HIDDEN = "Only a part that cannot be shown has changed, such as a secret."


@dataclass(frozen=True)
class News:
    summary: str
    text: str
    data: dict[str, Any] | None = None


@dataclass(frozen=True)
class Finding:
    """The result of a comparison. `state` is the next baseline. A first check reports no news."""

    state: Any
    news: News | None = None
    hint: Any = None
    reading: str | None = None
    """What was seen, for a person or a model to read."""
    private: bool = False
    """Whether the state must stay out of the checkpoint, which any reader of the task sees."""


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def compare_text(before: str, text: str, shown: str) -> News | None:
    """`shown` is `text` line for line, as the agent gets it."""
    if before == text:
        return None
    old, new, details = (it.split("\n") if it else [] for it in (before, text, shown))
    lines = _difference(old, new, details if len(details) == len(new) else new)
    signs = Counter(line[0] for line in lines)
    return News(f"{count(signs['+'], 'line')} added, {signs['-']:,} removed", "\n".join(lines))


def entry_key(entry_id: str) -> str:
    return digest(entry_id)[:16]


def entry_news(descriptions: list[str]) -> News:
    return News(count(len(descriptions), "new entry", "new entries"), "\n\n".join(descriptions))


def compare_entries(
    before: list[str] | None, entries: dict[str, str]
) -> tuple[list[str], News | None]:
    """The ids to remember, oldest first, and the news."""
    seen = before or []
    present = {entry_key(entry_id): text for entry_id, text in entries.items()}
    known = set(seen)
    new = [text for key, text in present.items() if key not in known]
    if not new:
        return seen, None
    gone = [key for key in seen if key not in present][-ENTRIES_REMEMBERED:]
    return [*gone, *present], entry_news(new)


def _difference(old: list[str], new: list[str], shown: list[str]) -> list[str]:
    start = max(0, _shared_start(old, new) - _CONTEXT)
    old, new, shown = old[start:], new[start:], shown[start:]
    end = max(0, _shared_start(old[::-1], new[::-1]) - _CONTEXT)
    old, new, shown = old[: len(old) - end], new[: len(new) - end], shown[: len(new) - end]
    if max(len(old), len(new)) > _MOST_LINES_ALIGNED:
        return _unaligned_difference(old, new, shown)
    lines = []
    for hunk in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        lines.append("@@")  # With no line numbers, which refer to nothing that the reader has.
        for change, old_start, old_end, new_start, new_end in hunk:
            if change != "equal":
                lines += (f"-{line}" for line in old[old_start:old_end])
            sign = " " if change == "equal" else "+"
            lines += (sign + line for line in shown[new_start:new_end])
    return lines[1:]


def _unaligned_difference(old: list[str], new: list[str], shown: list[str]) -> list[str]:
    removed, added = Counter(old) - Counter(new), Counter(new) - Counter(old)
    if not removed and not added:  # The same lines, in another order.
        moved = ((a, detail) for a, b, detail in zip(old, new, shown, strict=True) if a != b)
        return [line for a, detail in moved for line in (f"-{a}", f"+{detail}")]
    # Of equal lines, such as "More" under each item, which one was added cannot be told. So
    # the links around new words are given as context.
    unseen = added.keys() - old
    lines = [f"-{line}" for line in removed.elements()]
    for place, line in enumerate(new):
        nearby = new[max(0, place - _CONTEXT) : place + _CONTEXT + 1]
        if line in unseen:
            lines.append(f"+{shown[place]}")
        elif shown[place] != line and not unseen.isdisjoint(nearby):
            lines.append(f" {shown[place]}")
    return lines + [f"+{line}" for line in added.elements() if line not in unseen]


def _shared_start(old: list[str], new: list[str]) -> int:
    differing = (i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def clean(text: str, mask: Masker) -> str:
    """Make a text safe to store: no secret, and no lone surrogate from a file name or JSON."""
    return mask(text).encode(errors="backslashreplace").decode()


def compare_reading(seen: Text, store: BaselineStore, mask: Masker) -> Finding:
    """Cleaning can make two texts equal, and a new secret can make one differ from its baseline.

    Where cleaning alters a text, the state also has a keyed hash of the original, which decides.
    """
    text = _printable(seen.text, mask)
    shown = text if seen.shown is None else _printable(seen.shown, mask)
    before = store.before if isinstance(store.before, dict) else {"text": store.before}
    # With no salt, the checkpoint's digest would let its reader try out guesses at the secret.
    salt = before.get("salt") or secrets.token_hex(16)
    is_altered = text != seen.text
    state: Any = (
        {"text": text, "salt": salt, "seal": _keyed_hash(salt, seen.text)} if is_altered else text
    )

    if before["text"] is None:
        news = None
    elif store.old_form:
        news = _since_old_form(before["text"], seen, text, shown, mask)
    elif _is_baseline(seen.text, before):
        news = None
    else:
        news = compare_text(clean(before["text"], mask), text, shown)
        news = news or News("a hidden part changed", _HIDDEN)
    return Finding(state, news, seen.hint, shown, private=is_altered)


def _is_baseline(text: str, before: dict[str, str]) -> bool:
    if "seal" in before:
        return before["seal"] == _keyed_hash(before["salt"], text)
    return before["text"] == text


def _since_old_form(before: str, seen: Text, text: str, shown: str, mask: Masker) -> News | None:
    old = text if seen.old_text is None else clean(seen.old_text, mask)
    if old == before:
        return None
    before = clean(before, mask)
    if old == text:
        return compare_text(before, text, shown)
    details = dict(zip(text.split("\n"), shown.split("\n"), strict=False))
    return compare_text(before, old, "\n".join(details.get(it, it) for it in old.split("\n")))


def _printable(text: str, mask: Masker) -> str:
    """Clean a text, spelling out the bytes that `surrogateescape` could not decode."""
    return clean(_RAW_BYTE.sub(lambda it: f"\\x{ord(it[0]) & 0xFF:02x}", text), mask)


def _keyed_hash(salt: str, text: str) -> str:
    return hmac.digest(salt.encode(), text.encode(errors="surrogatepass"), "sha256").hex()

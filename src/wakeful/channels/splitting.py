"""Cutting a text where a reader would."""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable

_BOUNDARIES = (
    ("\n\n", "\n\r\n"),
    ("\n",),
    (". ", "! ", "? ", "。", "\uff01", "\uff1f"),
    (" ", "\t"),
)
_JOINER = "\u200d"


def first_piece(text: str, longest: int, fits: Callable[[str], bool]) -> str:
    """As much as fits, up to `longest` characters, and at least one. Escaping decides what fits."""
    head = text[:longest]
    if not fits(head):
        end = bisect_left(range(1, len(head)), True, key=lambda n: not fits(head[:n]))
        head = head[: max(1, end)]
    if head == text:
        return text
    # A shorter piece is checked again: cutting through markup can make it longer once rendered.
    return next((head[:end] for end in _good_ends(text, len(head)) if fits(head[:end])), head)


def shorten(line: str, limit: int, size: Callable[[str], int]) -> str:
    if size(line) <= limit:
        return line
    return first_piece(line, limit, lambda piece: size(piece + "…") <= limit).rstrip() + "…"


def _good_ends(text: str, last: int) -> list[int]:
    """Best first, and all in the second half, so that no piece is needlessly short."""
    ends = []
    for marks in _BOUNDARIES:
        found = [at + len(m) for m in marks if (at := text.rfind(m, last // 2, last)) >= 0]
        if found:
            ends.append(max(found))
    between_letters = (end for end in range(last, last // 2, -1) if not _joined(text, end))
    return [*ends, next(between_letters, last)]


def _joined(text: str, at: int) -> bool:
    """Whether a cut here would take an accent off its letter, or an emoji apart."""
    is_skin_tone = "\U0001f3fb" <= text[at] <= "\U0001f3ff"
    is_mark = unicodedata.category(text[at]).startswith("M")
    return is_skin_tone or is_mark or _JOINER in text[at - 1 : at + 1]

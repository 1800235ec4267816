"""Cuts a text, or a list of blocks, into parts that each fit a message, at natural breaks."""

import unicodedata
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, count, islice, takewhile

from wakeful.channels.markup.blocks import Block

_BOUNDARIES = (
    ("\n\n", "\n\r\n"),
    ("\n",),
    (". ", "! ", "? ", "。", "\uff01", "\uff1f"),
    (" ", "\t"),
)
_JOINER = "\u200d"

Fullness = Callable[[Sequence[Block]], float]
"""How much of a message some blocks take up once they are rendered. Over 1, they do not fit."""

_FULL_ENOUGH = 0.95
_FIRST_TRY = 32
_ESTIMATES = 4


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


def split(blocks: Iterable[Block], longest: int, fullness: Fullness) -> Iterator[list[Block]]:
    """No part has over `longest` characters. It ends between blocks, if it is then half full."""
    left = deque(blocks)
    while left:
        part = _take_whole(left, longest, fullness)
        if left and (not part or fullness(part) < 0.5):
            part += _take_start(part, left, longest, fullness)
        if not part:  # A row that is too long, or a block whose markup alone leaves no room.
            left[0] = left[0].bare()
            part = _take_start([], left, longest, fullness) or [_take(left, 1)]
        if left and part[1:] and part[-1].kind == "heading":  # It belongs with what follows it.
            left.appendleft(part.pop())
        yield part


def _take_whole(left: deque[Block], longest: int, fullness: Fullness) -> list[Block]:
    totals = takewhile(lambda total: total <= longest, accumulate(it.length for it in left))
    likely = list(islice(left, sum(1 for _ in totals)))
    fitting = _most_that_fit(len(likely), lambda number: fullness(likely[:number]))
    return [left.popleft() for _ in range(fitting)]


def _take_start(
    part: list[Block], left: deque[Block], longest: int, fullness: Fullness
) -> list[Block]:
    """As much of the next block as fits after `part`, which may be nothing."""
    block = left[0]
    start = len(block.text) - len(block.text.lstrip())
    if start > longest // 4:  # No part may be all spaces.
        block = left[0] = block.after(start)

    def with_start(end: int) -> float:
        return fullness([*part, block.before(end)])

    room = _most_that_fit(min(longest, len(block.text)), with_start)
    piece = first_piece(block.text, room, lambda it: len(it) == room or with_start(len(it)) <= 1)
    return [_take(left, len(piece))] if piece.strip() else []


def _take(left: deque[Block], end: int) -> Block:
    block = left.popleft()
    if (rest := block.after(end)).text.strip():
        left.appendleft(rest)
    return block.before(end)


def _most_that_fit(most: int, fullness: Callable[[int], float]) -> int:
    """Rendering is slow, so this estimates from each try before it falls back on halving."""
    fitting, too_many, number = 0, most + 1, min(most, _FIRST_TRY)
    for tries in count(1):
        if too_many - fitting == 1:
            break
        share = fullness(number)
        if _FULL_ENOUGH <= share < 1:  # At a limit on lines, 1 may be half a line.
            return number
        fitting, too_many = (number, too_many) if share <= 1 else (fitting, number)
        number = min(most, int(number * 0.98 / max(share, 1e-9)))
        if tries > _ESTIMATES or not fitting < number < too_many:
            number = (fitting + too_many) // 2
    return fitting

"""A text as a flat list of blocks, so that any run of them, or piece of one, can be shown alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple
from urllib.parse import unquote


class Span(NamedTuple):
    """Text in one style. Code has no other style, and is never a link."""

    text: str
    bold: bool = False
    italic: bool = False
    struck: bool = False
    code: bool = False
    url: str = ""

    @property
    def is_address(self) -> bool:
        """Whether it is a link that shows its own address."""
        return bool(self.url) and unquote(self.text) == unquote(self.url).removeprefix("mailto:")

    @property
    def spelled_out(self) -> str:
        return f"{self.text} ({self.url})" if self.url and not self.is_address else self.text


Spans = tuple[Span, ...]
Row = tuple[Spans, ...]
BULLET = "-"


@dataclass(frozen=True)
class Block:
    kind: Literal["paragraph", "heading", "code", "table", "rule"]
    spans: Spans = ()
    level: int = 0
    """The level of a heading."""
    language: str = ""
    rows: tuple[Row, ...] = ()
    """The rows of a table, with the header first."""
    aligns: tuple[str, ...] = ()
    quoted: bool = False
    depth: int = 0
    """How many lists it is in."""
    marker: str = ""
    """`BULLET` or a number such as `3.`, if it begins an item of a list."""
    tight: bool = False
    """Whether it follows the block before it with no empty line."""

    @cached_property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)

    @cached_property
    def length(self) -> int:
        """The least that it adds to a message, in characters."""
        cells = (span for row in self.rows[-1:] for cell in row for span in cell)
        return len(self.text) or sum(len(span.text) for span in cells) or 1

    @property
    def is_plain(self) -> bool:
        """Whether plain text shows all that markup would."""
        styled = any(any(span[1:]) and not span.is_address for span in self.spans)
        return self.kind == "paragraph" and not (styled or self.quoted or self.depth)

    def continues_table(self, previous: "Block | None") -> bool:
        return bool(self.rows and previous and previous.rows and previous.rows[0] is self.rows[0])

    def before(self, at: int) -> "Block":
        return replace(self, spans=self._between(0, at))

    def after(self, at: int) -> "Block":
        return replace(self, spans=self._between(at, len(self.text)), marker="")

    def bare(self) -> "Block":
        """The block as a plain paragraph, with all its words and addresses and no markup."""
        lines = [" | ".join(map(spelled_out, row)) for row in self.rows]
        return paragraph("\n".join(lines) or f"{self.marker} {spelled_out(self.spans)}".lstrip())

    def _between(self, start: int, end: int) -> Spans:
        kept, at = [], 0
        for span in self.spans:
            if at >= end:
                break
            if text := span.text[max(0, start - at) : end - at]:
                kept.append(span if text == span.text else span._replace(text=text))
            at += len(span.text)
        return tuple(kept)


def paragraph(text: str, *, bold: bool = False) -> Block:
    return Block("paragraph", (Span(text, bold=bold),))


def spelled_out(spans: Iterable[Span]) -> str:
    return "".join(span.spelled_out for span in spans)


def joined(spans: Iterable[Span]) -> Spans:
    """Merge neighbouring spans of one style, and drop empty ones."""
    alike = groupby((span for span in spans if span.text), lambda span: span[1:])
    return tuple(Span("".join(span.text for span in run), *style) for style, run in alike)


def emboldened(spans: Iterable[Span]) -> Spans:
    return joined(span._replace(bold=not span.code) for span in spans)

"""Writes each service's dialect of Markdown, escaping text so that it stays text."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import quote

from wakeful.channels.markup.blocks import BULLET, Block, Row, Span, Spans, emboldened
from wakeful.channels.markup.lines import (
    NO_WIDTH,
    Plain,
    edges,
    lines_of,
    without_fences,
    words_as_code,
)
from wakeful.channels.markup.simplifying import Features

# Only what could act as markup, since some clients and all lock screens show the escapes.
_INLINE = (
    r"`|\\(?![^\W_])|(?<!\S )\*|\*(?! \S)|(?<![^\W_])_|_(?![^\W_])|~(?=~)|(?<=~)~"
    r"|\](?=[(:]|$)|!(?=\[|$)|<(?! )"
)
_ENTITY = r"&(?=#?\w+;)"
_LINE_START = re.compile(r"^(?:[#>]|[-+](?=[\s#]|$)|[-=:|](?=[-=:|\s]*$)|\d+[.)](?=\s|$))")
_LIVE_IN_WORD = re.compile(r"\*|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|\\(?![A-Za-z0-9])")
_ALIGNS = {"left": ":--", "center": ":-:", "right": "--:"}


def _backslash(mark: str) -> str:
    return f"\\{mark}"


def _backslash_or_entity(mark: str) -> str:
    return {"<": "&lt;", "&": "&amp;"}.get(mark) or _backslash(mark)


def _entity(mark: str) -> str:
    return f"&#{ord(mark)};"


@dataclass(frozen=True)
class CommonMark(Plain):
    features: Features
    escape: Callable[[str], str] = _backslash_or_entity
    special: re.Pattern[str] = re.compile(f"{_INLINE}|{_ENTITY}")
    prefers_code: bool = False
    """Shows a word such as `__init__.py` as code, for clients that may not know escapes."""

    bullet = BULLET
    line_break = "  \n"
    rule = "---"
    deepest_heading = 6

    def gap(self, previous: Block | None, block: Block) -> str:
        if block.continues_table(previous):
            return "\n"
        in_list = previous and previous.depth and previous.kind == "paragraph" and block.marker
        # Only these can follow a line of text with no empty line.
        sibling = previous and previous.marker and previous.depth >= block.depth
        follows = in_list and (sibling or block.marker in (BULLET, "1."))
        return "\n" if follows and block.tight else "\n\n"

    def whole_lines(self, previous: Block | None, block: Block) -> str:
        if block.kind != "table":
            return super().whole_lines(previous, block)
        header, row = block.rows
        if block.continues_table(previous):
            return self._row(row)
        line = " | ".join(_ALIGNS.get(align, "---") for align in block.aligns)
        return f"{self._row(header)}\n| {line} |\n{self._row(row)}"

    def _row(self, row: Row) -> str:
        cells = (self._inline(cell).replace("|", "\\|") for cell in row)
        return f"| {' | '.join(cells)} |"

    def code(self, text: str, language: str) -> str:
        fence = _backticks(text, at_least=3)
        return f"{fence}{language}\n{text}\n{fence}"

    def text_lines(self, block: Block) -> list[str]:
        lines = lines_of(block.spans)
        if block.kind != "heading":
            return [self.line(line) for line in lines] if block.text.strip() else [NO_WIDTH]
        if block.level > self.deepest_heading or lines[1:] or not block.text.strip():
            return self.text_lines(replace(block, kind="paragraph", spans=emboldened(block.spans)))
        text = re.sub("#$", self._escape_last, self._inline(lines[0]).strip())
        return [f"{'#' * block.level} {text}"]

    def line(self, spans: Spans) -> str:
        return _LINE_START.sub(self._escape_last, self._inline(spans).strip(" \t"))

    def _escape_last(self, found: re.Match[str]) -> str:
        return found[0][:-1] + self.escape(found[0][-1])

    def _inline(self, spans: Spans) -> str:
        if self.prefers_code:
            spans = words_as_code(spans, _LIVE_IN_WORD)
        pieces = [self._unstyled(span) for span in spans]
        text = [""]
        for number, span in enumerate(spans):
            marks = "*" * (2 * span.bold + span.italic) + "~~" * span.struck
            left, words, right = edges(pieces[number])
            if not (marks and words):
                text.append(pieces[number])
                continue
            before = (left or text[-1])[-1:]
            after = (right or "".join(pieces[number + 1 : number + 2]))[:1]
            touches_next = not right and after.strip() and any(spans[number + 1][1:4])
            opening = _mark_beside(marks, words[0], before.isalnum() or before == NO_WIDTH)
            closing = _mark_beside(marks, words[-1], after.isalnum() or bool(touches_next))
            text.append(left + opening + words + closing[::-1] + right)
            text[-1] += NO_WIDTH if touches_next else ""
        return "".join(text)

    def _unstyled(self, span: Span) -> str:
        if span.code:
            ticks = _backticks(span.text, at_least=1)
            pad = " " if "`" in span.text or span.text[0] == span.text[-1] == " " else ""
            return f"{ticks}{pad}{span.text}{pad}{ticks}"
        return self.link(span) if span.url else self.escaped(span.text)

    def escaped(self, text: str) -> str:
        return self.special.sub(self._escape_last, text)

    def link(self, span: Span) -> str:
        return f"[{self._label(span)}]({_address(span)})"

    def _label(self, span: Span) -> str:
        pieces = re.split(r"([][])", span.text)
        return "".join(self.escape(it) if it in ("[", "]") else self.escaped(it) for it in pieces)


class Discord(CommonMark):
    """Keeps single line breaks, and knows neither long fences nor rules."""

    line_break = "\n"
    rule = Plain.rule
    deepest_heading = 3

    def gap(self, previous: Block | None, block: Block) -> str:
        return Plain.gap(self, previous, block)

    def code(self, text: str, language: str) -> str:
        return f"```{language}\n{without_fences(text)}\n```"

    def link(self, span: Span) -> str:
        # The angle brackets keep Discord from fetching the page or picture for a preview.
        address = f"<{_address(span)}>"
        return f"<{span.url}>" if span.is_address else f"[{self._label(span)}]({address})"


def _mark_beside(marks: str, inner: str, touches_word: bool) -> str:
    """CommonMark sees no mark between a letter outside and punctuation inside."""
    stars, tildes = marks.rstrip("~"), marks.lstrip("*")
    if not touches_word:
        return marks
    if stars and tildes:
        return stars + NO_WIDTH + _mark_beside(tildes, inner, touches_word)
    return marks if inner.isalnum() else marks + NO_WIDTH


def _backticks(code: str, *, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", code))])


def _address(span: Span) -> str:
    """The URL with unmatched parentheses encoded, since they would break the link."""
    return re.sub(r"(\([^()]*\))|[()]", lambda found: found[1] or quote(found[0]), span.url)


COMMONMARK = CommonMark(Features(strikes=False), _backslash, prefers_code=True)
WECOM = CommonMark(Features(tables=float("inf"), strikes=False), prefers_code=True)
FEISHU = CommonMark(Features(tables=4), _entity, re.compile(f"{_INLINE}|{_ENTITY}|~"))
DINGTALK = CommonMark(Features(code=False, strikes=False, grids=False))
# Discord also has ||spoilers|| and :emoji:.
DISCORD = Discord(
    Features(),
    _backslash,
    re.compile(_INLINE + r"|^~|~$|\|(?=\|)|(?<=\|)\||:(?=[a-z_][a-z0-9_+-]{0,40}:)"),
)

"""Parses a message's text into blocks, keeping every word and address."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice, takewhile
from typing import Literal
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.token import Token

from wakeful.channels.markup.blocks import BULLET, Block, Row, Span, Spans, joined
from wakeful.domain.markdown import Parser, source_line

_LOOK_AHEAD = 40
# Indentation, a tab, or a gap that is wider than the two spaces after a sentence.
_SPACED = re.compile(r"^[ \t]+\S|\S ?\t|[^\s.!?]  \S|\S {3,}\S", re.MULTILINE)
_DIFF = re.compile(r"^(?:@@ -\d|diff --git )", re.MULTILINE)
_MARKDOWN = re.compile(r"^\s*(?:[-*+]|\d{1,9}[.)])\s|^>|\*\*\w|\]\(http|`")
_FENCE_OR_HEADING = re.compile(r" {0,3}(?:```|~~~|#{2,6} )")

# Past either of these, the rest is shown as it was written: it would take too long to lay out.
LONGEST_PARSED = 200_000
MOST_MARKS = 20_000
_COSTLY = re.compile(r"[\n*_|\[`]")


def _has_columns(text: str) -> bool:
    """Whether a text that is known not to be Markdown is laid out with spaces, or is a diff."""
    return bool(_SPACED.search(text) or _DIFF.search(text))


def _columns_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """For markdown-it: lines that are laid out with spaces, and have no Markdown, are code."""
    if state.level or source_line(state, start).startswith("# "):
        return False

    def goes_on(line: int) -> bool:
        if state.isEmpty(line) or _FENCE_OR_HEADING.match(source_line(state, line)):
            return False
        return not table(state, line, end, True)

    ahead = range(start, min(end, start + _LOOK_AHEAD))
    if not _is_output([source_line(state, line) for line in takewhile(goes_on, ahead)]):
        return False
    state.line = next((line for line in range(start, end) if not goes_on(line)), end)
    token = state.push("code_block", "code", 0)
    token.content, token.map = state.getLines(start, state.line, 0, True), [start, state.line]
    return True


def _is_output(lines: Sequence[str]) -> bool:
    if any(map(_DIFF.match, lines)):
        return True
    if {line[:2] for line in lines} & {"+ ", "- ", "* "} == {"+ ", "- "}:
        return True  # As a list, what came and what went would look alike.
    spaced = sum(1 for line in lines if _SPACED.search(line))
    return spaced >= 2 and not any(map(_MARKDOWN.search, lines))


# Text such as `&copy;` stays as it is, as tags do.
_PARSER = Parser().disable("entity")
_PARSER.options["inline_definitions"] = True
_PARSER.block.ruler.before("code", "columns", _columns_rule)
_ONLY_CODE = MarkdownIt("zero").enable("backticks")

_SURE_MARKS = {"fence", "table_open", "strong_open", "em_open", "s_open", "link_open", "image"}
_LANGUAGE = re.compile(r"([\w+#.-]{0,30})(?:\s.*[={].*)?", re.ASCII)
_IN_ADDRESS = r"[\w\-.~:/?#@!$&*+,;=%]"
_ONLY_INSIDE = rf"\({_IN_ADDRESS}*\)|\[\w*\](?=[=\[])|'(?=\w)"
_ADDRESS = re.compile(rf"(https?://\w(?:{_IN_ADDRESS}|{_ONLY_INSIDE})*(?<![.,:;!?*]))")


def read(text: str, *, from_script: bool = False) -> list[Block]:
    """A script's output counts as Markdown only if it has marks that are seldom anything else."""
    end = _end_of_parsing(text)
    head, rest = text[:end], text[end:]
    tokens, lines = _PARSER.parse(head), head.split("\n")
    if from_script and not any(_is_sure_mark(token, lines) for token in tokens):
        blocks = list(_as_written(head))
    else:
        blocks = _Reader(tokens, lines).blocks
    if content := rest.lstrip("\n").rstrip():
        tight = not (head.endswith("\n\n") or rest.startswith("\n"))
        kind: Literal["code", "paragraph"] = "code" if _has_columns(content) else "paragraph"
        blocks.append(Block(kind, (Span(content),), tight=tight))
    return blocks


def _end_of_parsing(text: str) -> int:
    marks = _COSTLY.finditer(text, 0, LONGEST_PARSED)
    too_many = next(islice(marks, MOST_MARKS, None), None)
    end = too_many.start() if too_many else LONGEST_PARSED
    return len(text) if len(text) <= end else text.rfind("\n", 0, end) + 1


def _is_sure_mark(token: Token, lines: list[str]) -> bool:
    if token.type == "heading_open" and token.markup[0] == "#" and token.map:
        # One # with text right below it is more often a comment.
        return token.markup != "#" or not "".join(lines[token.map[1] : token.map[1] + 1]).strip()
    marks = (it for it in (token, *(token.children or ())) if it.type in _SURE_MARKS)
    return any(mark.markup != "autolink" and "~~~" not in mark.markup for mark in marks)


def _as_written(text: str) -> Iterator[Block]:
    """Each stretch keeps its lines, and is code if it has columns."""
    for is_code, run in groupby(text.split("\n\n"), _has_columns):
        if not (content := "\n\n".join(run).lstrip("\n").rstrip()):
            continue
        if is_code:
            yield Block("code", (Span(content),))
        elif "`" in content:
            lines = (_ONLY_CODE.parseInline(line)[0] for line in content.splitlines(keepends=True))
            yield Block("paragraph", _spans(it for line in lines for it in line.children or ()))
        else:
            yield Block("paragraph", tuple(_with_addresses([Span(content)])))


class _Reader:
    """Flattens markdown-it's tokens. Quotes within quotes become one."""

    def __init__(self, tokens: Sequence[Token], lines: list[str]) -> None:
        self.blocks: list[Block] = []
        self._lines = lines
        self._line = 0
        self._quotes = 0
        self._lists: list[list[str]] = []
        """For each open list, the numbers that its items were written with."""
        self._marker = ""
        inlines = (child for token in tokens for child in token.children or ())
        self._linked = {it.attrs.get("href") or it.attrs.get("src") for it in inlines}
        stream = iter(tokens)
        for token in stream:
            self._line = token.map[0] if token.map else self._line
            self._take(token, stream)

    def _take(self, token: Token, stream: Iterator[Token]) -> None:
        match token.type:
            case "paragraph_open" | "heading_open":
                spans = _spans(next(stream).children or ())
                if token.type == "heading_open":
                    self._add(Block("heading", spans, level=int(token.tag[1])))
                else:
                    self._add(Block("paragraph", spans))
            case "fence" | "code_block":
                self._add_code(token.info.strip(), token.content.lstrip("\n").rstrip())
            case "table_open":
                self._add(_table(stream))
            case "hr":
                self._add(Block("rule"))
            case "definition" if token.meta["url"] not in self._linked:
                words = "[{label}]: {url} {title}".format_map(token.meta).strip()
                self._add(Block("paragraph", tuple(_with_addresses([Span(words)]))))
            case "blockquote_open" | "blockquote_close":
                self._quotes += token.nesting
            case "bullet_list_open" | "ordered_list_open":
                self._end_marker()
                self._lists.append([])
            case "bullet_list_close" | "ordered_list_close":
                self._lists.pop()
            case "list_item_open":
                self._marker = self._number(token.info) if token.info else BULLET
            case "list_item_close":
                self._end_marker()

    def _number(self, written: str) -> str:
        """As it was written, except that 1, 1, 1 counts up."""
        numbers = self._lists[-1]
        numbers.append(written)
        return f"{len(numbers) if written == numbers[0] == '1' else written}."

    def _add_code(self, info: str, code: str) -> None:
        named = _LANGUAGE.fullmatch(info) if code else None
        if info and not named:  # Words, where a language and its settings would be.
            self._add(Block("paragraph", (Span(info),)))
        if code:
            self._add(Block("code", (Span(code),), language=named[1] if named else ""))

    def _end_marker(self) -> None:
        """An item that does not begin with text has its marker on a line of its own."""
        if self._marker:
            self._add(Block("paragraph"))

    def _add(self, block: Block) -> None:
        if block.kind not in ("paragraph", "heading"):
            self._end_marker()
        elif not (block.text.strip() or self._marker):
            return
        place = {"quoted": self._quotes > 0, "depth": len(self._lists), "marker": self._marker}
        tight = self._line > 0 and bool(self._lines[self._line - 1].strip("> \t"))
        self.blocks.append(replace(block, tight=tight, **place))  # type: ignore[arg-type]
        self._marker = ""


def _table(stream: Iterator[Token]) -> Block:
    rows: list[Row] = []
    cells: list[Spans] = []
    aligns = []
    while (token := next(stream)).type != "table_close":
        if token.type == "th_open":
            aligns.append(str(token.attrs.get("style", "")).removeprefix("text-align:"))
        elif token.type == "inline":
            # Models break a cell's lines with this tag, for want of any other way.
            spans = _spans(token.children or ())
            cells.append(tuple(it if it.code else _without_br(it) for it in spans))
        elif token.type == "tr_close":
            rows.append(tuple(cells))
            cells = []
    return Block("table", rows=tuple(rows), aligns=tuple(aligns))


def _without_br(span: Span) -> Span:
    return span._replace(text=re.sub("<br ?/?>", " ", span.text)) if "<br" in span.text else span


def _spans(tokens: Iterable[Token]) -> Spans:
    spans: list[Span] = []
    inside: Counter[str] = Counter()
    stream = iter(tokens)
    for token in stream:
        style = inside["strong"] > 0, inside["em"] > 0, inside["s"] > 0
        if token.type in ("link_open", "image"):
            # A picture becomes a link: showing it would tell its server what is in its address.
            url = str(token.attrs.get("href") or token.attrs.get("src") or "")
            label = _label(token.children or () if token.type == "image" else stream)
            spans.append(Span(label.strip() or url, *style, url=url))
            if title := token.attrs.get("title"):
                spans.append(Span(f" ({title})", *style))
        elif token.nesting:
            inside[token.tag] += token.nesting
        elif token.type == "code_inline":
            spans.append(Span(token.content, code=True))
        else:
            spans.append(Span("\n" if token.tag == "br" else token.content, *style))
    return tuple(_with_addresses(joined(spans)))


def _label(tokens: Iterable[Token]) -> str:
    words, links = [], 1
    for token in tokens:
        links += token.nesting if token.tag == "a" else 0
        if not links:
            break
        words.append(" " if token.tag == "br" else token.content)
    return "".join(words).replace("\n", " ")


def _with_addresses(spans: Iterable[Span]) -> Iterator[Span]:
    """A bare address becomes a link, so that no escaping breaks it."""
    for span in spans:
        if span.code or span.url or "://" not in span.text:
            yield span
            continue
        for number, piece in enumerate(_ADDRESS.split(span.text)):
            if piece:
                url = quote(piece, safe=":/?#@!$&*+,;=%()") if number % 2 else ""
                yield span._replace(text=piece, url=url)

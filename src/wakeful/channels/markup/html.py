"""Writes HTML with no scripts and no remote content, for mail and Matrix."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from wakeful.channels.markup.blocks import BULLET, Block, Row, Span, Spans
from wakeful.channels.markup.simplifying import Features, Markup

_FIXED_WIDTH = "font-family:ui-monospace,Menlo,Consolas,monospace;font-size:13px"
_CELL = "border:1px solid #8886;padding:4px 10px"
# In attributes, since many mail programs drop a style sheet. Greys suit light and dark alike.
_MAIL_STYLES = {
    "div": "font-family:system-ui,sans-serif;font-size:15px;line-height:1.5;max-width:46em;"
    "overflow-wrap:break-word",
    "h1": "font-size:22px",
    "h2": "font-size:18px",
    "h3": "font-size:16px",
    "pre": f"{_FIXED_WIDTH};background:#8882;padding:10px;overflow-x:auto",
    "blockquote": "margin-left:0;padding-left:12px;border-left:3px solid #8886",
    "table": "border-collapse:collapse;margin:1em 0",
    "th": f"{_CELL};background:#8882",
    "td": _CELL,
}


def tagged(span: Span) -> str:
    """The span as HTML, using only tags that Telegram knows too."""
    text = html.escape(span.text, quote=False)
    if span.url:
        text = f'<a href="{html.escape(span.url)}">{text}</a>'
    for tag, on in (("code", span.code), ("s", span.struck), ("i", span.italic), ("b", span.bold)):
        text = f"<{tag}>{text}</{tag}>" if on else text
    return text


@dataclass(frozen=True)
class Html(Markup):
    styles: Mapping[str, str] = field(default_factory=dict)

    features = Features(tables=float("inf"), links=("http", "mailto"))

    def render(self, blocks: Sequence[Block]) -> str:
        text = []
        for quoted, run in groupby(blocks, lambda block: block.quoted):
            inner = "".join(self._with_lists(list(run)))
            text.append(self._element("blockquote", inner) if quoted else inner)
        return self._element("div", "".join(text)) if self.styles else "".join(text)

    def _with_lists(self, blocks: Sequence[Block]) -> Iterator[str]:
        items: list[Block] = []  # The first block of each open item.
        for number, block in enumerate(blocks):
            while items and items[-1].depth > block.depth:
                yield _end_of_list(items.pop())
            if block.marker:
                sibling = items.pop() if items and items[-1].depth == block.depth else None
                yield _start_of_item(block, sibling)
                items.append(block)
            if block.kind == "table":
                yield self._table_row(block, blocks[number - 1] if number else None)
                if not any(it.continues_table(block) for it in blocks[number + 1 : number + 2]):
                    yield "</tbody></table>"
            else:
                yield self._block(block)
        yield from map(_end_of_list, reversed(items))

    def _block(self, block: Block) -> str:
        match block.kind:
            case "rule":
                return "<hr/>"
            case "code":
                code = html.escape(block.text.strip("\n"), quote=False)
                language = f' class="language-{block.language}"' if block.language else ""
                return self._element("pre", f"<code{language}>{code}</code>")
            case "heading":
                return self._element(f"h{block.level}", _inline(block.spans))
        return _inline(block.spans) if block.marker else f"<p>{_inline(block.spans)}</p>"

    def _table_row(self, block: Block, previous: Block | None) -> str:
        def cells(tag: str, row: Row) -> str:
            aligned = zip(row, block.aligns, strict=True)
            inner = (self._element(tag, _inline(cell), align or "left") for cell, align in aligned)
            return f"<tr>{''.join(inner)}</tr>"

        header, row = block.rows
        if block.continues_table(previous):
            return cells("td", row)
        return (
            f"{self._start('table')}<thead>{cells('th', header)}</thead><tbody>{cells('td', row)}"
        )

    def _element(self, tag: str, inner: str, align: str = "") -> str:
        return f"{self._start(tag, align)}{inner}</{tag}>"

    def _start(self, tag: str, align: str = "") -> str:
        if style := self.styles.get(tag):
            return f'<{tag} style="{style}{f";text-align:{align}" if align else ""}">'
        return f"<{tag}>"


def _inline(spans: Spans) -> str:
    text = "".join(map(tagged, spans)).strip("\n")
    # A browser folds a run of spaces into one.
    return re.sub(" (?= )", "\xa0", text).replace("\n", "<br/>")


def _start_of_item(block: Block, sibling: Block | None) -> str:
    if sibling and block.marker == _next_marker(sibling.marker):
        return "</li><li>"
    start = "<ul>" if block.marker == BULLET else f'<ol start="{block.marker[:-1]}">'
    return f"{_end_of_list(sibling) if sibling else ''}{start}<li>"


def _next_marker(marker: str) -> str:
    return marker if marker == BULLET else f"{int(marker[:-1]) + 1}."


def _end_of_list(item: Block) -> str:
    return "</li></ul>" if item.marker == BULLET else "</li></ol>"


HTML, MAIL = Html(), Html(_MAIL_STYLES)

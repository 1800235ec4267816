"""Markups that are made of lines: plain text, Telegram's HTML and Slack's mrkdwn."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from wakeful.channels.markup.blocks import BULLET, Block, Span, Spans, emboldened, joined
from wakeful.channels.markup.html import tagged
from wakeful.channels.markup.simplifying import Features, Markup, simplified

NO_WIDTH = "\u200b"
# ASCII without spaces and backticks, but not a sign on its own, as in 2 * 3.
_WORD = re.compile(r"(?!(?<=\S ). \S)([!-_a-~]+)")


class Plain(Markup):
    """Plain text, with prefixes for lists and quotes. Subclasses change how each is written."""

    features = Features(links=(), strikes=False)
    bullet = "•"
    line_break = "\n"
    rule = "———"

    def render(self, blocks: Sequence[Block]) -> str:
        text: list[str] = []
        for quoted, group in groupby(blocks, lambda block: block.quoted):
            run = list(group)
            inner = "".join(self._stretch(run))
            text += [self.gap(None, run[0]) if text else "", self.quote(inner) if quoted else inner]
        return "".join(text)

    def _stretch(self, blocks: Sequence[Block]) -> Iterator[str]:
        items: list[tuple[int, int]] = []  # The depth and indentation of each open item.
        for previous, block in zip([None, *blocks], blocks, strict=False):
            if previous:
                yield self.gap(previous, block)
            if block.kind not in ("paragraph", "heading"):
                items = []  # At the margin, since indenting code would change it.
                yield self.whole_lines(previous, block)
                continue
            items = [item for item in items if item[0] <= block.depth - bool(block.marker)]
            start = " " * (items[-1][1] if items else 0)
            if block.marker:
                start += f"{self.bullet if block.marker == BULLET else block.marker} "
                items.append((block.depth, len(start)))
            yield start + (self.line_break + " " * len(start)).join(self.text_lines(block))

    def gap(self, previous: Block | None, block: Block) -> str:
        """What comes before a block. `previous` is None where a quote begins or ends."""
        return "\n" if block.tight else "\n\n"

    def quote(self, text: str) -> str:
        return "> " + text.replace("\n", "\n> ")

    def whole_lines(self, previous: Block | None, block: Block) -> str:
        return self.code(block.text.strip("\n"), block.language) if block.spans else self.rule

    def code(self, text: str, language: str) -> str:
        return text

    def text_lines(self, block: Block) -> list[str]:
        spans = emboldened(block.spans) if block.kind == "heading" else block.spans
        return [self.line(line) for line in lines_of(spans)]

    def line(self, spans: Spans) -> str:
        return "".join(span.text for span in spans)


class Telegram(Plain):
    features = Features()

    def quote(self, text: str) -> str:
        return f"<blockquote>{text}</blockquote>"

    def code(self, text: str, language: str) -> str:
        text = html.escape(text, quote=False)
        if language:
            return f'<pre><code class="language-{language}">{text}</code></pre>'
        return f"<pre>{text}</pre>"

    def line(self, spans: Spans) -> str:
        return "".join(map(tagged, spans))


class Slack(Plain):
    """Slack has no way to escape its marks, so a word that it would take for markup is code."""

    features = Features(links=("http", "mailto"))
    _AT_EDGE = re.compile(r"(?<![A-Za-z0-9])[*_~]|[*_~](?![A-Za-z0-9])")
    _WITHOUT_OPENING_TILDE = re.compile(r"(?<![A-Za-z0-9])[*_]|[*_~](?![A-Za-z0-9])")

    def code(self, text: str, language: str) -> str:
        return f"```\n{html.escape(without_fences(text), quote=False)}\n```"

    def line(self, spans: Spans) -> str:
        # The tilde in ~5 GB does harm only where one of ours could close it.
        struck = any(span.struck for span in spans)
        spans = words_as_code(spans, self._AT_EDGE if struck else self._WITHOUT_OPENING_TILDE)
        if sum(span.text.count("`") + 2 * span.code for span in spans) > 1:
            # A backtick that could pair with another becomes the accent that looks like it.
            spans = tuple(span._replace(text=span.text.replace("`", "\u02cb")) for span in spans)
        text = self._span(spans[0]) if spans else ""
        for left, right in pairwise(spans):
            # Slack sees a mark only at the edge of a word, and Chinese has no spaces.
            apart = left.text[-1] in " ([" or right.text[0] in " .,:;!?)]"
            needs_edge = not apart and (_has_marks(left) or _has_marks(right))
            text += NO_WIDTH * needs_edge + self._span(right)
        return NO_WIDTH + text if text.startswith("&gt;") else text  # It would begin a quote.

    def _span(self, span: Span) -> str:
        left, words, right = edges(html.escape(span.text, quote=False))
        if span.url:
            url = html.escape(span.url, quote=False).replace("|", "%7C")
            words = f"<{url}>" if span.is_address and "://" in url else f"<{url}|{words}>"
        marks = "`" * span.code + "*" * span.bold + "_" * span.italic + "~" * span.struck
        return f"{left}{marks}{words}{marks[::-1]}{right}" if words else left + right


def plain_text(blocks: Iterable[Block]) -> str:
    """Render blocks as plain text. They may already have been simplified for HTML."""
    whole: list[Block] = []
    for is_table, same in groupby(blocks, lambda block: block.rows and id(block.rows[0])):
        run = list(same)
        body = (row for block in run for row in block.rows[1:])
        whole += [replace(run[0], rows=(run[0].rows[0], *body))] if is_table else run
    return PLAIN.render(list(simplified(whole, PLAIN.features, 0)))


def _has_marks(span: Span) -> bool:
    return span.bold or span.italic or span.struck or span.code


def lines_of(spans: Spans) -> list[Spans]:
    """Split spans into lines, without the empty first and last ones that a cut leaves."""
    lines: list[list[Span]] = [[]]
    for span in spans:
        first, *others = span.text.split("\n")
        if first:
            lines[-1].append(span._replace(text=first) if others else span)
        lines += ([Span(text, *span[1:])] if text else [] for text in others)
    filled = [number for number, line in enumerate(lines) if line] or [0]
    return [tuple(line) for line in lines[filled[0] : filled[-1] + 1]]


def edges(text: str) -> tuple[str, str, str]:
    """The spaces before, the words, and the spaces after. Marks must touch the words."""
    words = text.strip()
    left, _, right = text.partition(words) if words else (text, "", "")
    return left, words, right


def without_fences(code: str) -> str:
    """Break up runs of three backticks, for a service that ends a code block at any."""
    return re.sub("`{3,}", lambda run: NO_WIDTH.join(run[0]), code)


def words_as_code(spans: Spans, live: re.Pattern[str]) -> Spans:
    """Each word in which `live` finds a mark becomes code, where no service reads marks."""

    def pieces(span: Span) -> Iterator[Span]:
        if span.code or span.url or not live.search(span.text):
            yield span
            return
        for number, piece in enumerate(_WORD.split(span.text)):
            word = piece.rstrip(",.:;!?")
            if number % 2 and live.search(word):
                yield Span(word, code=True)
                piece = piece[len(word) :]
            yield span._replace(text=piece)

    return joined(piece for span in spans for piece in pieces(span))


PLAIN, TELEGRAM, SLACK = Plain(), Telegram(), Slack()

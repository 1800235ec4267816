"""Lays out one text as messages that each fit a service, and that notify nobody by mention."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from wakeful.channels.markup.blocks import Block, Markup, Spans, paragraph, simplified
from wakeful.channels.markup.reading import read
from wakeful.channels.markup.splitting import shorten, split
from wakeful.channels.markup.writing import plain_text
from wakeful.domain.ids import digest

MOST_PAGES_UNATTACHED = 5
MOST_PAGES = 50  # A megabyte would otherwise be thousands of text messages, each one paid for.
_LONGEST_TITLE = 200
_LONGEST_PREVIEW = 600
_WIDEST_NUMBER = f" ({MOST_PAGES}/{MOST_PAGES})"
_ATTACHED = paragraph("… The whole text is attached.")

_MENTION = re.compile(
    r"@(?=everyone|here|&\d|所有人)"  # Discord acts on these even inside a word.
    r"|(?<![a-z0-9])@(?=[*_]*(?:all|channel|group|room|stream|topic)(?![a-z0-9]))"
    r"|<(?=[!@]|at\b|users/)"
    r"|!(?=\[[^]\n]{0,200}\]\()",  # Some chats read Markdown in what Apprise calls plain text.
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Letter:
    """The parts of a `Message` that are laid out."""

    title: str
    text: str
    whereabouts: str
    failed: bool = False
    from_script: bool = False

    @property
    def shown_text(self) -> str:
        return self.text if self.text.strip() else "(no text)"

    def blocks(self, *, has_mentions: bool) -> list[Block]:
        """Its text, read as Markdown."""
        text = self.shown_text
        blocks = read(text, from_script=self.from_script) or [paragraph(text)]
        return list(with_safe_addresses(blocks) if has_mentions else blocks)


@dataclass(frozen=True)
class Page:
    """One of the messages that a letter is split into."""

    title: str
    body: str
    text_part: str = ""
    """The body as plain text, for a service that takes that beside HTML."""
    attachment: str | None = None


@dataclass(frozen=True, kw_only=True)
class Layout:
    markup: Markup
    limit: int
    size: Callable[[str], int]
    finish: Callable[[str], str] = str
    """The last change to a rendered body."""
    finish_title: Callable[[str], str] = str
    title_limit: int
    """0 where a service has no titles. Ours then becomes the first line."""
    title_shares_limit: bool = False
    has_text_part: bool = False
    most_lines: int = 0
    attach_past: int | None = None
    """The number of pages beyond which the text goes as a file."""

    def pages(self, letter: Letter, blocks: Sequence[Block]) -> list[Page]:
        """`blocks` are the letter's text."""
        blocks = list(simplified(blocks, self.markup.features, self.limit // 3))
        room = min(_LONGEST_TITLE, self.limit // 3, self.title_limit or _LONGEST_TITLE)
        title = self._shorten(letter.title, room)
        length = sum(block.length for block in blocks)
        if length <= self.limit and self._fullness(title, blocks) <= 1:
            return [self._page(title, blocks)]
        stem = self._shorten(letter.title, room - len(_WIDEST_NUMBER))
        every = split(blocks, self.limit, partial(self._fullness, stem + _WIDEST_NUMBER))
        parts = list(islice(every, (self.attach_past or MOST_PAGES) + 1))
        if self.attach_past is not None and len(parts) > self.attach_past:
            return [replace(self._cover(title, blocks), attachment=letter.text)]
        if len(parts) > MOST_PAGES:
            parts[MOST_PAGES - 1 :] = [[paragraph(f"The rest: {letter.whereabouts}")]]
        titles = (f"{stem} ({n}/{len(parts)})".lstrip() for n in range(1, len(parts) + 1))
        return list(map(self._page, titles, parts))

    def lay_out(self, letter: Letter) -> list[Page]:
        return self.pages(letter, letter.blocks(has_mentions=self.finish is defuse_mentions))

    def _cover(self, title: str, blocks: Sequence[Block]) -> Page:
        def fullness(preview: Sequence[Block]) -> float:
            # Telegram takes the file and a short caption in a single request.
            caption = len(self._page(title, [*preview, _ATTACHED]).body) / _LONGEST_PREVIEW
            return max(caption, self._fullness(title, [*preview, _ATTACHED]))

        return self._page(title, [*next(split(blocks, _LONGEST_PREVIEW, fullness)), _ATTACHED])

    def _page(self, title: str, blocks: Sequence[Block]) -> Page:
        if title and not self.title_limit:
            first = [replace(block, tight=True) for block in blocks[:1]]
            blocks = [paragraph(title, bold=True), *first, *blocks[1:]]
        text_part = self.finish(plain_text(blocks)) + "\n" if self.has_text_part else ""
        return Page(self.finish_title(title), self.finish(self.markup.render(blocks)), text_part)

    def _fullness(self, title: str, blocks: Sequence[Block]) -> float:
        page = self._page(title, blocks)
        counted = f"{page.title}\r\n{page.body}" if self.title_shares_limit else page.body
        lines = (page.body.rstrip().count("\n") + 1) / self.most_lines if self.most_lines else 0
        return max(self.size(counted + page.text_part) / self.limit, lines)

    def _shorten(self, title: str, room: int) -> str:
        def size(line: str) -> int:
            page = self._page(line, [])
            return self.size(page.title if self.title_limit else page.body)

        return shorten(title, max(room, 1), size)


def digest_of_cuts(pages: Sequence[Page]) -> str | None:
    """None if the text was not split."""
    return digest("\0".join(page.body for page in pages)) if pages[1:] else None


def defuse_mentions(text: str) -> str:
    """Put a zero-width space after the @ or <: a mention stays readable, and notifies nobody."""
    return _MENTION.sub("\\g<0>\u200b", text)


def with_safe_addresses(blocks: Iterable[Block]) -> Iterator[Block]:
    """Encode the @ in a link such as example.com/@channel, which `defuse_mentions` would break."""

    def safe(spans: Spans) -> Spans:
        return tuple(
            span._replace(url=span.url.replace("@", "%40")) if _MENTION.search(span.url) else span
            for span in spans
        )

    for block in blocks:
        rows = tuple(tuple(map(safe, row)) for row in block.rows)
        yield replace(block, spans=safe(block.spans), rows=rows)

"""Turning one text into messages that each fit a service."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from wakeful.channels.apprise_child.markup import FENCE, ends_in_code
from wakeful.channels.splitting import first_piece, shorten

HANDFUL = 5
MOST_PAGES = 50  # A megabyte would otherwise be thousands of text messages, each one paid for.
_LONGEST_TITLE = 200
_LONGEST_PREVIEW = 600
_WIDEST_NUMBER = f" ({MOST_PAGES}/{MOST_PAGES})"


@dataclass(frozen=True)
class Letter:
    title: str
    text: str
    whereabouts: str
    failed: bool = False


@dataclass(frozen=True)
class Page:
    title: str
    body: str
    attachment: str | None = None


@dataclass(frozen=True, kw_only=True)
class Layout:
    limit: int
    size: Callable[[str], int]
    render: Callable[[str], str]
    render_title: Callable[[str], str]
    title_limit: int
    """0 where a service has no titles. Ours then becomes the first line."""
    title_shares_limit: bool = False
    most_lines: int = 0
    attach_past: int | None = None
    """The number of pages beyond which the text goes as a file."""

    def pages(self, letter: Letter) -> list[Page]:
        room = min(_LONGEST_TITLE, self.limit // 3, self.title_limit or _LONGEST_TITLE)
        title = self._shorten(letter.title, room)
        text = letter.text if letter.text.strip() else "(no text)"
        if len(text) <= self.limit and self._fits(title, text):
            return [self._page(title, text)]
        stem = self._shorten(letter.title, room - len(_WIDEST_NUMBER))
        widest = stem + _WIDEST_NUMBER
        pieces = list(islice(self._pieces(widest, text), MOST_PAGES + 1))
        if self.attach_past is not None and len(pieces) > self.attach_past:
            return [self._cover(title, text)]
        if len(pieces) > MOST_PAGES:
            pieces[MOST_PAGES - 1 :] = [f"The rest: {letter.whereabouts}"]
        total = len(pieces)
        return [self._page(f"{stem} ({n}/{total})", piece) for n, piece in enumerate(pieces, 1)]

    def _pieces(self, title: str, text: str) -> Iterator[str]:
        """A block of code that is cut in two is closed, and opened again in the next piece."""
        opening = ""

        def fits(piece: str) -> bool:
            return self._fits(title, _closed(opening + piece))

        while text.strip():
            piece = first_piece(text, self.limit, fits)
            if piece.strip():
                yield _closed(opening + piece)
            opening = f"{FENCE}\n" if ends_in_code(opening + piece) else ""
            text = text[len(piece) :]

    def _cover(self, title: str, text: str) -> Page:
        def preview(piece: str) -> str:
            return f"{_closed(piece).rstrip()}\n\n… The whole text is attached."

        def fits(piece: str) -> bool:
            # Telegram takes the file and a short caption in a single request.
            short = len(self._page(title, preview(piece)).body) <= _LONGEST_PREVIEW
            return short and self._fits(title, preview(piece))

        page = self._page(title, preview(first_piece(text, _LONGEST_PREVIEW, fits)))
        return Page(page.title, page.body, text)

    def _page(self, title: str, text: str) -> Page:
        if self.title_limit:
            return Page(self.render_title(title), self.render(text))
        return Page("", self.render_title(title) + self.render(text))

    def _fits(self, title: str, text: str) -> bool:
        page = self._page(title, text)
        counted = f"{page.title}\r\n{page.body}" if self.title_shares_limit else page.body
        too_many_lines = 0 < self.most_lines <= page.body.rstrip().count("\n")
        return self.size(counted) <= self.limit and not too_many_lines

    def _shorten(self, title: str, room: int) -> str:
        return shorten(title, max(room, 1), lambda line: self.size(self.render_title(line)))


def _closed(piece: str) -> str:
    return piece.removesuffix("\n") + f"\n{FENCE}" if ends_in_code(piece) else piece

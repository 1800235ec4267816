"""Untrusted text as HTML that runs no script and loads nothing."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

from wakeful.domain.markdown import Parser

_LONGEST = 100_000
"""Past this, text is shown as it is: parsing it would take a core from the runs."""
_HEADING = re.compile(r"^(#{1,6} )(.+)", re.MULTILINE)
_BOLD = re.compile(r"\*\*([^*\n<]+)\*\*")


class _Renderer(RendererHTML):
    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """A link, since fetching an image would tell its server whatever is in its address."""
        address = str(tokens[idx].attrs["src"])
        label = tokens[idx].content or address
        return f'<a href="{escape(address)}" rel="noreferrer" target="_blank">{escape(label)}</a>'

    def renderToken(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        if token.type == "link_open":
            token.attrs |= {"rel": "noreferrer", "target": "_blank"}
        elif token.type == "table_open":
            token.attrs["tabindex"] = "0"  # It may scroll.
        elif token.type.startswith("heading"):  # They rank below the page's own.
            token.tag = f"h{min(max(int(token.tag[1]) + 1, 3), 6)}"
        elif style := token.attrs.pop("style", None):  # The policy allows no inline style.
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        return super().renderToken(tokens, idx, options, env)


_PARSER = Parser(renderer_cls=_Renderer)


def markdown(text: str | None) -> Markup:
    if text and len(text) > _LONGEST:
        return Markup("<pre>{}</pre>").format(text)
    return (_cached if len(text or "") < 10_000 else _render)(text or "")


def _render(text: str) -> Markup:
    return Markup(_PARSER.render(text))


_cached = lru_cache(300)(_render)  # A live transcript is rendered again whenever it grows.


def code_spans(text: str | None) -> Markup:
    """One of Wakeful's own messages as HTML, in which only `commands` are marked up."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text or ""))))


def excerpt(text: str | None, length: int = 200) -> str:
    """The start of some Markdown, as one line of plain text."""
    inlines = (token.children or () for token in _PARSER.parse((text or "")[: length * 3]))
    lines = ("".join(it.content or " " * ("break" in it.type) for it in line) for line in inlines)
    plain = " · ".join(filter(None, lines)) or (text or "")[: length + 1].strip("`\n ")
    return plain if len(plain) <= length else f"{plain[:length].rstrip()}…"


def highlighted(text: str) -> Markup:
    """Markdown source with bold and headings stressed. Rendering would hide where a link leads."""
    bold = _BOLD.sub(r"<i>**</i><b>\1</b><i>**</i>", str(escape(text)))
    return Markup(_HEADING.sub(r"<i>\1</i><b>\2</b>", bold))

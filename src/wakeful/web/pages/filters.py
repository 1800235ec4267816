"""Filters that several pages use: for the text of a message, and for the host's own words."""

import re

from markupsafe import Markup, escape

from wakeful.web import languages
from wakeful.web.rendering import environment
from wakeful.web.visit import current

_HEADING = re.compile(r"^(#{1,6} )(.+)", re.MULTILINE)
_BOLD = re.compile(r"\*\*([^*\n<]+)\*\*")


def marked(text: str) -> Markup:
    """Easy to read, with every character on show. Rendering would hide where a link leads."""
    bold = _BOLD.sub(r"<i>**</i><b>\1</b><i>**</i>", str(escape(text)))
    return Markup(_HEADING.sub(r"<i>\1</i><b>\2</b>", bold))


def translated(message: str) -> str:
    """One of the host's own messages, in the visitor's language if a catalog has it."""
    visit = current.get()
    return languages.translate(message, visit.language, visit.folder)


environment.filters |= {"marked": marked, "translated": translated}

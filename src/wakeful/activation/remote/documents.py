"""Turns the selected parts of a JSON or XML document into lines that can be compared."""

import html
import json
import re
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from typing import Any, Self
from xml.parsers import expat

import jsonpath_rfc9535 as jsonpath
from selectolax.lexbor import LexborHTMLParser, LexborNode

from wakeful.activation.remote.page import Page
from wakeful.domain.trigger import CheckFailed

_SCALAR = json.JSONEncoder(ensure_ascii=False).encode

_ROOT = re.compile(r"<(?:!doctype\s+)?([\w:.-]+)", re.IGNORECASE)
_XML = re.compile(r"\s*<(\?xml|rss|feed)\s")
_START = 1024


class _Written(float):
    """A number that keeps its digits, since a float would round it. A filter sees the float."""

    digits: str

    @classmethod
    def of(cls, digits: str) -> Self:
        number = cls(digits)
        number.digits = digits
        return number


def json_path(select: str) -> str:
    """`items[0].name` and jq's `.items[0].name` mean `$.items[0].name`."""
    if select.startswith("$"):
        return select
    return f"${select}" if select.startswith((".", "[")) else f"$.{select}"


def json_matches(text: str, select: str) -> list[str]:
    try:
        value = json.loads(text, object_pairs_hook=_object, parse_float=_float, parse_int=_int)
        with suppress(jsonpath.JSONPathError):
            return [_write(item) for item in jsonpath.find(json_path(select), value).values()]
    except (ValueError, RecursionError) as error:
        raise CheckFailed(
            "watch_unreadable", f"The reply is not JSON: {error}. Check the URL and --select."
        ) from None
    return []


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Sorted before selecting, so that a wildcard's matches keep their order too."""
    members = dict(pairs)
    if len(members) < len(pairs):  # The last of a name counts, and the others are kept beside it.
        times = Counter(name for name, _ in pairs)
        for name, value in pairs:
            times[name] -= 1
            if times[name]:
                members[f"{name} (repeat {times[name]})"] = value
    return dict(sorted(members.items()))


def _float(digits: str) -> float:
    number = float(digits)
    with suppress(ArithmeticError):
        if repr(number) == digits or Decimal(repr(number)) == Decimal(digits):
            return number
    return _Written.of(digits)


def _int(digits: str) -> float:
    try:
        return int(digits)
    except ValueError:  # More digits than Python will convert.
        return _Written.of(digits)


def _write(value: object, margin: str = "\n") -> str:
    """As `json.dumps` with an indent of 1, which has no way to write a number's own digits."""
    inner = margin + " "
    if isinstance(value, dict) and value:
        members = [f"{_SCALAR(name)}: {_write(item, inner)}" for name, item in value.items()]
        return "{" + inner + f",{inner}".join(members) + margin + "}"
    if isinstance(value, list) and value:
        return "[" + inner + f",{inner}".join([_write(it, inner) for it in value]) + margin + "]"
    return value.digits if isinstance(value, _Written) else _SCALAR(value)


def is_xml(page: Page) -> bool:
    """XHTML does not count, since it is read as a page."""
    if (root := _ROOT.search(page.text, 0, _START)) and root[1].lower() == "html":
        return False
    labelled = page.media_type.endswith(("/xml", "+xml"))
    return bool(labelled or _XML.match(page.text))


def parse_xml(page: Page) -> LexborHTMLParser:
    """Build the tree from an XML parser's events, and share only the selector engine with HTML.

    An HTML parser would drop CDATA, take <link> for empty and leave <price/> open.
    """
    document = LexborHTMLParser("")
    assert document.body is not None
    path = [document.body]

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = document.create_node(tag)
        for name, value in attributes.items():
            element.attrs[name] = value
        path[-1].insert_child(element, move=True)
        path.append(element)

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.UseForeignDTD()  # None is fetched. It makes an entity such as &nbsp; no error.
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: path.pop()
    parser.CharacterDataHandler = lambda text: path[-1].insert_child(text)
    parser.SkippedEntityHandler = lambda name, _: path[-1].insert_child(html.unescape(f"&{name};"))
    try:
        parser.Parse(page.text.lstrip(), True)
    except expat.ExpatError as error:
        raise CheckFailed(
            "watch_unreadable",
            f"The reply is not well-formed XML: {error}. Leave out --select to compare its lines.",
        ) from None
    return document


def xml_text(found: list[LexborNode]) -> str:
    """XML is data, so every attribute counts. A match that holds only text is that text."""
    lines = []
    pending = [(top, len(found) > 1, True) for top in reversed(found)]
    while pending:
        element, among_others, is_top = pending.pop()
        children = list(element.iter())
        attributes = sorted(element.attributes.items())
        marks = "".join(f' {name}="{value or ""}"' for name, value in attributes)
        text = " ".join(element.text(deep=False).split())
        bare = is_top and not marks and not children and (text or not among_others)
        lines.append(text if bare else f"[{element.tag}{marks}] {text}".rstrip())
        pending += ((child, True, False) for child in reversed(children))
    return "\n".join(lines)

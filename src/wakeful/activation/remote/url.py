"""--watch-url: a page's text or JSON changed."""

import hashlib
import re
from contextlib import suppress
from dataclasses import replace

import jsonpath_rfc9535 as jsonpath
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from wakeful.activation.remote import old_form
from wakeful.activation.remote.documents import is_xml, json_matches, json_path, parse_xml, xml_text
from wakeful.activation.remote.http import HttpWatcher
from wakeful.activation.remote.markup import read_html
from wakeful.activation.remote.page import Page, visible_text
from wakeful.activation.watcher import OldBaseline, Text, invalid
from wakeful.domain.charsets import is_json
from wakeful.domain.trigger import CheckFailed, Watch

_LONGEST_SHELL = 2000
_LOADS_CONTENT = "script, frame, iframe, meta[http-equiv=refresh i]"


class UrlWatcher(HttpWatcher):
    takes = ("select", "headers")

    def validate(self, watch: Watch) -> None:
        super().validate(watch)
        if watch.select is None:
            return
        with suppress(SelectolaxError):
            LexborHTMLParser("<p>").css(watch.select)
            return
        try:
            jsonpath.compile(json_path(watch.select))
        except jsonpath.JSONPathError:
            raise invalid(
                "{select!r} is neither a CSS selector, as in 'main .price', nor a JSON "
                "path, as in '$.items[*].name'. Correct {--select}.",
                select=watch.select,
            ) from None

    def read(self, page: Page, select: str | None, old_baseline: OldBaseline | None) -> Text:
        reading = _read(page, select or "")
        if old_baseline is None:
            return reading
        return replace(
            reading, old_text=old_form.page_text(page, select, reading.text, old_baseline)
        )


def _read(page: Page, select: str) -> Text:
    if is_json(page.content_type) or select.startswith("$"):
        if matches := json_matches(page.text, select or "$"):
            return Text("\n".join(matches))
        raise _no_match(select, "JSON")
    if select and is_xml(page):
        return Text(xml_text(_find(parse_xml(page), select, "XML")))
    if select or page.media_type in ("text/html", "application/xhtml+xml"):
        return _read_html(page, select)
    if page.media_type == "application/pdf" or "\0" in page.text:
        content = hashlib.sha256(page.body).hexdigest()
        return Text(f"A file of {len(page.body):,} bytes, with SHA-256 {content}")
    return Text(re.sub("\r\n?", "\n", page.text).removesuffix("\n"))


def _read_html(page: Page, select: str) -> Text:
    document = LexborHTMLParser(page.text)
    reading = read_html(page, document, _find(document, select or "html", "HTML"), select)
    if not select and (not reading.text or _is_only_a_shell(document, reading.text)):
        raise CheckFailed(
            "watch_empty",
            "The page has no text. If scripts, a frame or a refresh load it, watch the URL they "
            "read.",
        )
    return reading


def _is_only_a_shell(document: LexborHTMLParser, text: str) -> bool:
    """Whether scripts load all of the content, so that the page's own text never changes."""
    if len(text) > _LONGEST_SHELL or not document.css_first(_LOADS_CONTENT):
        return False
    if document.css_first("template[shadowrootmode]"):
        return False
    return document.body is None or not visible_text(document.body)


def _find(document: LexborHTMLParser, select: str, form: str) -> list[LexborNode]:
    with suppress(SelectolaxError):
        if found := document.css(select):
            return found
    raise _no_match(select, form)


def _no_match(select: str, form: str) -> CheckFailed:
    return CheckFailed(
        "watch_no_match", f"{select!r} matches nothing in the {form} that came. Correct --select."
    )

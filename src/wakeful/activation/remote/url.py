"""--watch-url: a page's text or JSON changed."""

import hashlib
import json
from contextlib import suppress

import jsonpath_rfc9535 as jsonpath
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from wakeful.activation.remote.http import HttpWatcher, Page
from wakeful.activation.remote.markup import visible_text
from wakeful.activation.watcher import Text, invalid
from wakeful.domain.trigger import CheckFailed, Watch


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
            jsonpath.compile(_json_path(watch.select))
        except jsonpath.JSONPathError:
            raise invalid(
                f"{watch.select!r} is neither a CSS selector, as in 'main .price', nor a JSON "
                "path, as in '$.items[*].name'. Correct --select."
            ) from None

    def read(self, page: Page, select: str | None) -> Text:
        if page.media_type.endswith(("/json", "+json")) or (select or "").startswith("$"):
            return Text(_json_text(page, select))
        if select or page.media_type in ("text/html", "application/xhtml+xml"):
            return Text(_html_text(page, select))
        if "\0" in page.text or page.media_type == "application/pdf":
            content = hashlib.sha256(page.body).hexdigest()
            return Text(f"A file of {len(page.body):,} bytes, with SHA-256 {content}")
        return Text("\n".join(page.text.splitlines()))


def _json_path(select: str) -> str:
    """`items[0].name` and jq's `.items[0].name` mean `$.items[0].name`."""
    if select.startswith("$"):
        return select
    return f"${select}" if select.startswith((".", "[")) else f"$.{select}"


def _json_text(page: Page, select: str | None) -> str:
    try:
        # Sorted before selecting, so that a wildcard's matches keep their order too.
        value = json.loads(page.body, object_hook=lambda keys: dict(sorted(keys.items())))
    except (ValueError, RecursionError) as error:
        raise CheckFailed(
            "watch_unreadable", f"The reply is not JSON: {error}. Check the URL and --select."
        ) from None
    found = []
    with suppress(jsonpath.JSONPathError):
        found = jsonpath.find(_json_path(select or "$"), value).values()
    if not found:
        raise _no_match(select, "JSON")
    return "\n".join(json.dumps(item, indent=1, ensure_ascii=False) for item in found)


def _html_text(page: Page, select: str | None) -> str:
    # The header's charset outranks the page's own, which the parser reads.
    source = page.text if page.response.charset_encoding else page.body
    found = []
    with suppress(SelectolaxError):
        found = LexborHTMLParser(source, encoding=True).css(select or "html")
    if not found:
        raise _no_match(select, "HTML")
    text = "\n".join(filter(None, map(visible_text, found)))
    if not text and select is None:
        raise CheckFailed(
            "watch_empty", "The page has no text. If scripts fill it, watch the URL they read."
        )
    return text


def _no_match(select: str | None, form: str) -> CheckFailed:
    return CheckFailed(
        "watch_no_match", f"{select!r} matches nothing in the {form} that came. Correct --select."
    )

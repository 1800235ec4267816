"""Reads pages and feeds as an old checkpoint (one with no "form") did, to compare its baseline.

A watch uses this once. What it gives must never change, however poor a reading it is.
"""

import hashlib
import io
import json
import re
from contextlib import suppress
from typing import Any

import feedparser
import httpx2
import jsonpath_rfc9535 as jsonpath
from selectolax.lexbor import LexborHTMLParser

from wakeful.activation.remote.documents import json_path
from wakeful.activation.remote.page import Page, visible_text
from wakeful.activation.watcher import OldBaseline
from wakeful.domain.charsets import is_json

_ONLY_STYLING = re.compile(r'\[\w+( (class|style|role|aria-live)="[^"]*")*\]')


def page_text(page: Page, select: str | None, text: str, old_baseline: OldBaseline) -> str:
    """What to compare with the old baseline. `text` is the page in the present form."""
    with suppress(ValueError, RecursionError):
        old = _page_text(page, select)
        blind = "\ufffd" in old if old else _ONLY_STYLING.sub("", text).strip()
        # Where the baseline saw nothing and the reply is another, news may hide in it.
        if not (blind and old_baseline.reply_differs):
            return old
    return text


def _page_text(page: Page, select: str | None) -> str:
    if is_json(page.content_type) or (select or "").startswith("$"):
        value = json.loads(page.body, object_hook=lambda keys: dict(sorted(keys.items())))
        found = jsonpath.find(json_path(select or "$"), value).values()
        return "\n".join(json.dumps(item, indent=1, ensure_ascii=False) for item in found)
    labels = httpx2.Response(200, headers={b"content-type": page.content_type.encode()})
    text = page.body.decode(labels.encoding or "utf-8", "replace")
    if select or page.media_type in ("text/html", "application/xhtml+xml"):
        document = LexborHTMLParser(text if labels.charset_encoding else page.body, encoding=True)
        return "\n".join(filter(None, map(visible_text, document.css(select or "html"))))
    if "\0" in text or page.media_type == "application/pdf":
        content = hashlib.sha256(page.body).hexdigest()
        return f"A file of {len(page.body):,} bytes, with SHA-256 {content}"
    return "\n".join(text.splitlines())


def entry_id(entry: Any) -> str:
    name = entry.get("title") or entry.get("summary", "")
    return str(entry.get("id") or f"{entry.get('link', '')} {name}")


def entry_ids(page: Page) -> list[str]:
    """As feedparser decodes the feed by itself, which may garble a title."""
    feed = feedparser.parse(
        io.BytesIO(page.body),
        response_headers={"content-type": page.content_type},
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    return [entry_id(entry) for entry in feed.entries]

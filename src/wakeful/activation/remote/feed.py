"""--watch-feed: an RSS or Atom feed has new entries."""

import io
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

import feedparser
from selectolax.lexbor import LexborHTMLParser

from wakeful.activation.remote.http import HttpWatcher, Page
from wakeful.activation.remote.markup import visible_text
from wakeful.activation.watcher import Entries
from wakeful.domain.trigger import CheckFailed


class FeedWatcher(HttpWatcher):
    takes = ("headers",)

    def read(self, page: Page, select: str | None) -> Entries:
        feed = feedparser.parse(
            io.BytesIO(page.body),  # Given bare, it would be tried as the name of a file.
            response_headers={"content-type": page.response.headers.get("content-type", "")},
            sanitize_html=False,  # Only the words are kept.
            resolve_relative_uris=False,
        )
        broken = hasattr(feed.get("bozo_exception"), "getLineNumber")
        if not feed.get("version") or (broken and not feed.entries):
            raise CheckFailed(
                "watch_unreadable",
                f"{page.response.url.host} did not send an RSS or Atom feed. Give the feed's own "
                "address, or use --watch-url.",
            )
        address = str(page.response.url.copy_with(userinfo=b""))
        return Entries({_identity(entry): _describe(entry, address) for entry in feed.entries})


def _identity(entry: Any) -> str:
    """Never the date. The link alone will not do: some feeds give each entry the same one."""
    name = entry.get("title") or entry.get("summary", "")
    return str(entry.get("id") or f"{entry.get('link', '')} {name}")


def _describe(entry: Any, address: str) -> str:
    link = entry.get("link", "")
    with suppress(ValueError):
        link = link and urljoin(address, link)
    date = entry.get("published") or dict(entry).get("updated")
    return "\n".join(filter(None, [_words(entry, "title"), link, date, _words(entry, "summary")]))


def _words(entry: Any, field: str) -> str:
    text: str = entry.get(field, "")
    if entry.get(f"{field}_detail", {}).get("type") == "text/plain":
        return text
    root = LexborHTMLParser(text).root
    return visible_text(root) if root else ""

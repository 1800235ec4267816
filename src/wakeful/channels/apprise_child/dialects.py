"""Each service's markup, limits and payload changes, beyond what Apprise declares."""

import base64
import hmac
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from apprise import NotifyBase

from wakeful.channels.markup import writing
from wakeful.channels.markup.blocks import VERBATIM, Markup
from wakeful.channels.markup.layout import Page
from wakeful.channels.markup.sizes import (
    MATRIX_LIMIT,
    SLACK_LIMIT,
    json_bytes,
    telegram_units,
    utf8_bytes,
)
from wakeful.channels.markup.writing import HTML, MAIL, PLAIN, SLACK, TELEGRAM

Payload = dict[str, Any]


class Sending(NamedTuple):
    """What a function that amends a payload is told about the send."""

    page: Page
    is_markdown: bool
    options: Mapping[str, str]
    """Those in the channel's URL."""


def _amend_slack(sending: Sending, payload: Payload) -> Payload:
    """The message goes in `text`, which is what a notification shows, and not in an attachment."""
    if "attachments" not in payload:  # A workflow's input, or a step of an upload.
        return payload
    [attachment] = payload.pop("attachments")
    if "blocks" in attachment:
        payload["blocks"] = attachment["blocks"]
    elif "footer" in attachment and sending.options.keys() & {"footer", "timestamp"}:
        footer = {key: value for key, value in attachment.items() if key not in ("title", "text")}
        payload["attachments"] = [footer]
    # A preview would fetch whatever address a text names.
    return payload | {"text": sending.page.body, "unfurl_links": False, "unfurl_media": False}


def _amend_feishu(sending: Sending, payload: Payload) -> Payload:
    """Only the second version of cards shows lists, tables and code."""
    if sending.is_markdown:
        body = {"elements": [{"tag": "markdown", "content": sending.page.body}]}
        payload["card"] = {"schema": "2.0", "header": payload["card"]["header"], "body": body}
    if secret := sending.options.get("secret"):
        # Unlike DingTalk, Feishu takes the time and the secret as the key, and signs no data.
        now = str(int(time.time()))
        signature = hmac.digest(f"{now}\n{secret}".encode(), b"", "sha256")
        payload |= {"timestamp": now, "sign": base64.b64encode(signature).decode()}
    return payload


def _amend_wecom(sending: Sending, payload: Payload) -> Payload:
    """Only the second version of its Markdown has lists, tables and code."""
    if not sending.is_markdown:
        return payload
    return {"msgtype": "markdown_v2", "markdown_v2": {"content": sending.page.body}}


def _amend_dingtalk(sending: Sending, payload: Payload) -> Payload:
    """In Markdown, the title is only for the list of chats, and a mention must be in the text."""
    if sending.is_markdown:
        mentions = " ".join(f"@{phone}" for phone in payload["at"]["atMobiles"])
        text = f"{sending.page.body}\n\n{mentions}" if mentions else sending.page.body
        payload["markdown"] = {"title": sending.page.title, "text": text}
    return payload


@dataclass(frozen=True)
class Dialect:
    formats: Mapping[str, Markup]
    """The formats that are safe to use, best first."""
    limits: Mapping[str, int] = field(default_factory=dict)
    """By format, where Apprise's limit does not hold."""
    size: Callable[[str], int] | None = None
    attaches: bool = False
    """Whether it takes text files. Apprise's own flag is also true if it takes only pictures."""
    has_mentions: bool = True
    has_text_part: bool = False
    """Whether plain text goes along with HTML."""
    prefers_text: bool = False
    """Whether a message with no formatting goes as plain text, which needs no escapes."""
    title_in_text: bool = False
    amend: Callable[[Sending, Payload], Payload] | None = None
    fixed: Mapping[str, object] = field(default_factory=dict)
    """Options of Apprise's that a URL may not change."""
    own_options: tuple[str, ...] = ()
    """Options that Apprise does not have."""


def _for_all_formats(limit: int) -> dict[str, int]:
    return dict.fromkeys(("text", "markdown", "html"), limit)


GENERAL = Dialect({"text": PLAIN, "markdown": writing.COMMONMARK, "html": MAIL})
# Feishu and DingTalk limit the whole request to 20,000 bytes, where Apprise counts characters.
_FEISHU = Dialect(
    {"markdown": writing.FEISHU, "text": PLAIN},
    limits=_for_all_formats(19_000),
    size=json_bytes,
    prefers_text=True,
    amend=_amend_feishu,
    own_options=("secret",),
)
_MAIL = Dialect(
    {"html": MAIL, "text": PLAIN},
    limits=_for_all_formats(7_000_000),  # Room for the longest output, in both forms.
    size=utf8_bytes,
    attaches=True,
    has_mentions=False,
    has_text_part=True,
)
_FOR_PROGRAMS = Dialect({"text": VERBATIM, "markdown": VERBATIM, "html": HTML}, has_mentions=False)
_NO_TEMPLATE = {"template": None}  # Inside one, we would not know what to escape.
_DIALECTS = {
    "NotifyTelegram": Dialect(
        {"html": TELEGRAM},
        size=telegram_units,
        attaches=True,
        has_mentions=False,
        fixed=_NO_TEMPLATE,
    ),
    "NotifySlack": Dialect(
        {"markdown": SLACK},
        limits=_for_all_formats(SLACK_LIMIT),
        attaches=True,
        title_in_text=True,
        amend=_amend_slack,
        fixed=_NO_TEMPLATE,
    ),
    "NotifyDiscord": Dialect(
        # Discord reads Markdown in both. With format=markdown, Apprise sends an embed.
        {"text": writing.DISCORD, "markdown": writing.DISCORD},
        attaches=True,
        title_in_text=True,
        # With `fields`, Apprise spreads one text over several requests.
        fixed={**_NO_TEMPLATE, "fields": False},
    ),
    "NotifyMatrix": Dialect(
        {"html": HTML, "text": PLAIN, "markdown": HTML},
        limits=_for_all_formats(MATRIX_LIMIT),
        size=json_bytes,
        has_text_part=True,
        prefers_text=True,
        title_in_text=True,
    ),
    "NotifyFeishu": _FEISHU,
    "NotifyLark": _FEISHU,
    "NotifyWeComBot": Dialect(
        {"markdown": writing.WECOM, "text": PLAIN},
        limits={"markdown": 4096, "text": 2048},
        prefers_text=True,
        amend=_amend_wecom,
    ),
    "NotifyDingTalk": Dialect(
        {"markdown": writing.DINGTALK, "text": PLAIN},
        limits=_for_all_formats(19_000),
        size=json_bytes,
        prefers_text=True,
        title_in_text=True,
        amend=_amend_dingtalk,
    ),
    # A server of one's own takes no attachments by default, and ntfy.sh soon deletes them.
    "NotifyNtfy": Dialect(
        {"markdown": writing.COMMONMARK, "text": PLAIN},
        size=json_bytes,
        has_mentions=False,
        prefers_text=True,
    ),
    "NotifyEmail": _MAIL,
    "NotifyDeltaChat": replace(_MAIL, formats={"text": PLAIN}),
    "NotifyJSON": _FOR_PROGRAMS,
    "NotifyXML": _FOR_PROGRAMS,
    "NotifyForm": _FOR_PROGRAMS,
}


def dialect_of(plugin: type[NotifyBase], mode: object) -> Dialect:
    if plugin.__name__ == "NotifyMatrix" and str(mode).lower() == "slack":  # It takes no HTML.
        return GENERAL
    names = (ancestor.__name__ for ancestor in plugin.__mro__)
    return next((_DIALECTS[name] for name in names if name in _DIALECTS), GENERAL)

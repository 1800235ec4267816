"""What we know of particular services, beyond what Apprise declares."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from apprise import NotifyBase

from wakeful.channels.apprise_child.markup import HTML, SLACK, TELEGRAM, Markup


def utf16_units(text: str) -> int:
    """An emoji is two characters to most services, and no more than that to any."""
    return len(text.encode("utf-16-le")) // 2


def utf8_bytes(text: str) -> int:
    return len(text.encode())


def json_bytes(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode())


@dataclass(frozen=True)
class Dialect:
    formats: Mapping[str, Markup | None] = field(
        default_factory=lambda: {"text": None, "markdown": None, "html": HTML}
    )
    """Those that are safe, best first. With no markup of ours, Apprise's conversion applies."""
    limit: int | None = None
    size: Callable[[str], int] | None = None
    attaches: bool = False
    """Many services that take attachments take only pictures, so this is not Apprise's word."""
    has_mentions: bool = True
    fixed: Mapping[str, object] = field(default_factory=dict)
    """Options of Apprise's that a URL may not change."""


# Feishu limits the whole request to 20 KB, where Apprise counts characters.
_FEISHU = Dialect(formats={"text": None}, limit=19_000, size=json_bytes)
_FOR_PROGRAMS = Dialect(has_mentions=False)
_NO_TEMPLATE = {"template": None}  # Inside one, we would not know what to escape.
_DIALECTS = {
    "NotifyTelegram": Dialect(
        formats={"html": TELEGRAM}, attaches=True, has_mentions=False, fixed=_NO_TEMPLATE
    ),
    # The limit of a block, and well under the length at which Slack cuts a text itself.
    "NotifySlack": Dialect(
        formats={"markdown": SLACK}, limit=3000, attaches=True, fixed=_NO_TEMPLATE
    ),
    # With `fields`, Apprise spreads one text over several requests.
    "NotifyDiscord": Dialect(attaches=True, fixed={**_NO_TEMPLATE, "fields": False}),
    "NotifyFeishu": _FEISHU,
    "NotifyLark": _FEISHU,
    "NotifyWeComBot": Dialect(formats={"text": None}),
    # A server of one's own takes no attachments by default, and ntfy.sh soon deletes them.
    "NotifyNtfy": Dialect(size=json_bytes, has_mentions=False),
    "NotifyEmail": Dialect(limit=4_000_000, attaches=True, has_mentions=False),
    "NotifyJSON": _FOR_PROGRAMS,
    "NotifyXML": _FOR_PROGRAMS,
    "NotifyForm": _FOR_PROGRAMS,
}


def dialect_of(plugin: type[NotifyBase]) -> Dialect:
    names = (ancestor.__name__ for ancestor in plugin.__mro__)
    return next((_DIALECTS[name] for name in names if name in _DIALECTS), Dialect())

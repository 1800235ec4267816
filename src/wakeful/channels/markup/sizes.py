"""The ways in which services measure a text."""

import json

TELEGRAM_LIMIT, _MOST_TELEGRAM_TAGS = 4096, 100
# An event has 65,536 bytes for both texts, and encryption adds a third.
MATRIX_LIMIT = 42_000
# The limit of a block, and under the length at which Slack splits a text itself.
SLACK_LIMIT = 3000


def utf16_units(text: str) -> int:
    """An emoji is two characters to most services, and no more than that to any."""
    return len(text.encode("utf-16-le")) // 2


def utf8_bytes(text: str) -> int:
    return len(text.encode())


def json_bytes(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode())


def telegram_units(text: str) -> int:
    """Telegram ignores the tags past its limit, and a link's address would be lost with them."""
    tags = text.count("</")
    return utf16_units(text) + (TELEGRAM_LIMIT if tags > _MOST_TELEGRAM_TAGS else 0)

"""A Thing: a named topic, and how a text mentions one."""

import re
import unicodedata
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from wakeful.domain.types import Instant, Model, new_id
from wakeful.errors import WakefulError

ACTIVE_FOR = timedelta(days=3)
LONGEST_NAME = 60
LONGEST_SUMMARY = 2000
LONGEST_NOTE = 300

ThingStatus = Literal["active", "inactive"]
LinkKind = Literal["session", "record", "run"]

_JOINERS = "-."
# The first two choices use up what only looks like a mention: an address, and a link's anchor.
_MENTION = re.compile(
    rf"://[!-~]+|\]\(#|(?<![a-z0-9/&#])#(?=([^\s#]{{1,{2 * LONGEST_NAME}}}))",
)
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")


@dataclass(kw_only=True)
class Thing:
    profile: str
    name: str
    summary: str = ""
    created_at: datetime
    news_at: datetime
    """When it last got a link or a new summary."""
    id: str = field(default_factory=lambda: new_id("thing"))

    @property
    def key(self) -> str:
        return key_of(self.name)

    def status(self, now: datetime) -> ThingStatus:
        return "active" if now - self.news_at < ACTIVE_FOR else "inactive"


class ThingLink(Model):
    kind: LinkKind
    id: str
    """The id of the session, record or run."""
    title: str
    note: str
    linked_at: Instant


def key_of(name: str) -> str:
    """What follows the # in a mention. Two names with one key are one name."""
    return "-".join(_fold(name).strip().removeprefix("#").replace("-", " ").split())


def clean_name(given: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", given).strip().lstrip("#\uff03").split())
    key = key_of(name)
    well_made = all(_is_word(it) or it in _JOINERS for it in key) and key == key.strip(".")
    has_letter = any(map(str.isalpha, key))  # Or each "#123" in a prompt could mean it.
    if not (well_made and has_letter and len(name) <= LONGEST_NAME):
        raise WakefulError(
            "thing_name_invalid",
            "A Thing's name has up to {longest_name} letters, digits, spaces, dots and dashes, "
            "with at least one letter and no dot at either end.",
            longest_name=LONGEST_NAME,
        )
    return name


def clean_summary(given: str) -> str:
    if len(summary := given.strip()) > LONGEST_SUMMARY:
        raise WakefulError(
            "summary_too_large",
            "A summary holds {longest_summary:,} characters. Shorten it, and link the rest.",
            longest_summary=LONGEST_SUMMARY,
        )
    return summary


def might_mention(text: str) -> bool:
    return "#" in text or "\uff03" in text


def mentioned(text: str, keys: Container[str]) -> list[str]:
    """The keys that the text mentions, in order. Of two that fit one mention, the longer wins."""
    found: dict[str, None] = {}
    for words in dict.fromkeys(filter(None, _MENTION.findall(_fold(text)))):
        for end in range(len(words), 0, -1):
            if words[:end] in keys and _ends_word(words, end):
                found[words[:end]] = None
                break
    return list(found)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("_", "-")


def _is_word(letter: str) -> bool:
    """Not `\\w`, which leaves out the vowel marks of Hindi and Thai, and Persian's joiners."""
    return unicodedata.category(letter)[0] in "LMN" or letter in "\u200c\u200d"


def _ends_word(text: str, end: int) -> bool:
    following = text[end:].lstrip(_JOINERS)[:1]
    if not following or not _is_word(following):
        return True
    return any(unicodedata.name(it, "").startswith(_UNSPACED) for it in text[end - 1 : end + 1])

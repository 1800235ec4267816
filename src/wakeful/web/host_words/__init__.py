"""The host speaks English. These are its everyday messages in the visitor's language.

A message whose whole wording is known is replaced. Any other with a known code is introduced in
the visitor's language and then quoted, since only the English has its particulars.
"""

import re
import tomllib
from functools import cache
from pathlib import Path

from markupsafe import Markup

from wakeful.domain.types import Problem
from wakeful.web.markdown import ticks
from wakeful.web.visit import current

_LONGEST = 600


def translated(message: str, code: str | None = None) -> str:
    language = current.get().language
    if language == "en":
        return message
    for english, theirs in _wordings(language):
        if len(message) <= _LONGEST and (found := english.fullmatch(message)):
            values = found.groupdict()
            if "why" in values:  # One message may quote another.
                values["why"] = translated(values["why"])
            return theirs.format(**values)
    if not message[:20].isascii():  # A page has said it in that language already.
        return message
    return catalog(language)["codes"].get(code or "", "") + message


def told(message: str | None) -> Markup:
    """For a warning or a reason, which has no code."""
    return ticks(translated(message or ""))


def problem(error: Problem) -> Markup:
    return ticks(translated(error.message, error.code))


def verdict(code: str) -> str | None:
    """One of `task explain`. None in English, where the explanation itself says it."""
    language = current.get().language
    return None if language == "en" else catalog(language)["verdicts"].get(code)


@cache
def catalog(language: str) -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text(encoding="utf-8"))


@cache
def _wordings(language: str) -> list[tuple[re.Pattern[str], str]]:
    return [
        (re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>.+?)", re.escape(english))), theirs)
        for english, theirs in catalog(language)["wordings"].items()
    ]

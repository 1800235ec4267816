"""Finds the secrets in a channel's URL, even a malformed one."""

import re
from urllib.parse import unquote

from wakeful.config.masking import Masker

_PASSWORD = re.compile(
    r"://[^/:]*:([^/]+)@|[?&][^=&]*(?:pass|token|secret|key)[^=&]*=([^&]+)", re.I
)
_PIECE = re.compile(r"[^/?&#,:=]+")
_HOST_OR_MAILBOX = re.compile(r"(?:[^@]+@)?[\w.-]+\.(?:[a-z]{2,12}|\d{1,3})")
_SHORTEST_TOKEN = 16
_LONGEST_QUOTE = 300


def secret_values(url: str) -> tuple[str, ...]:
    """What to mask in any text. A word such as `alerts` is left out: it would garble results."""
    tokens = [piece for piece in _pieces(url) if len(piece) >= _SHORTEST_TOKEN]
    return _spellings([url, *_passwords(url), *tokens])


def quoting_mask(url: str) -> Masker:
    """A masker for a server's or a library's text, which may repeat any piece of the URL."""
    return Masker(_spellings([url, *_passwords(url), *_pieces(url)]))


def quote_safely(url: str, words: str) -> str:
    """A server's or library's text, made safe to show: masked, on one line, and short."""
    masked = " ".join(quoting_mask(url)(words).split())
    return "".join(filter(str.isprintable, masked[:_LONGEST_QUOTE]))


def _passwords(url: str) -> list[str]:
    return [login or option for login, option in _PASSWORD.findall(url)]


def _pieces(url: str) -> list[str]:
    authority, slash, rest = url.partition("://")[2].partition("/")
    values = re.sub(r"[?&][^=&]*=", "/", authority.replace("@", "/") + slash + rest)
    return [piece for piece in _PIECE.findall(values) if not _HOST_OR_MAILBOX.fullmatch(piece)]


def _spellings(values: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*values, *map(unquote, values)]))

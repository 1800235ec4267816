"""Putting secrets' values in place of their placeholders, where a request proves who sent it."""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

from wakeful.sandbox.network.bound import BoundSecret
from wakeful.sandbox.network.scrubbing import Headers

# Hosts keep these or show them to others, and none is for a credential.
_DESCRIPTIVE = re.compile(
    rb"host|user-agent|referer|origin|from|range|slug|(accept|content-|if-|sec-websocket-key).*",
    re.IGNORECASE,
)
_KEY_IN_QUERY = re.compile(rb"([?&](?:key|api_?key|access_token)=)([^&]+)", re.IGNORECASE)


def swap(path: bytes, headers: Headers, secrets: Sequence[BoundSecret]) -> tuple[bytes, Headers]:
    swapped = [(k, it if _DESCRIPTIVE.fullmatch(k) else _swap(it, secrets)) for k, it in headers]
    return _swap_query(path, secrets), swapped


def _swap_query(target: bytes, secrets: Sequence[BoundSecret]) -> bytes:
    """Only a whole parameter such as ?key=. Elsewhere, it could become the name of something."""
    values = {it.placeholder.encode(): quote(it.value, safe="").encode() for it in secrets}
    path, mark, query = target.partition(b"?")
    return path + _KEY_IN_QUERY.sub(lambda it: it[1] + values.get(it[2], it[2]), mark + query)


def _swap(header: bytes, secrets: Sequence[BoundSecret]) -> bytes:
    scheme, _, encoded = header.partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            pair = b64decode(encoded.strip(), validate=True)
            if (swapped := _replace(pair, secrets)) != pair:
                return scheme + b" " + b64encode(swapped)
    return _replace(header, secrets)


def _replace(text: bytes, secrets: Sequence[BoundSecret]) -> bytes:
    for secret in secrets:
        text = text.replace(secret.placeholder.encode(), secret.value.encode())
    return text

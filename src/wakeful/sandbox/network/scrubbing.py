"""Swaps placeholders for secrets in requests, and takes the secrets out of what hosts send back."""

import json
import re
import string
import zlib
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote, quote_plus

from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream

from wakeful.sandbox.network.bound import BoundSecret
from wakeful.sandbox.network.dialing import Refusal
from wakeful.sandbox.network.wire import CHUNK

Headers = list[tuple[bytes, bytes]]
_IN_TOKENS = (string.ascii_letters + string.digits + "-_+/=%.").encode()
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS

# Hosts keep these or show them to others, and none is for a credential.
_DESCRIPTIVE = re.compile(
    rb"host|user-agent|referer|origin|from|range|slug|(accept|content-|if-|sec-websocket-key).*",
    re.IGNORECASE,
)
_KEY_IN_QUERY = re.compile(rb"([?&](?:key|api_?key|access_token)=)([^&]+)", re.IGNORECASE)


class Scrubber:
    """Replaces each secret with as many other bytes, so that announced lengths stay true."""

    def __init__(self, secrets: Sequence[BoundSecret]) -> None:
        self._shown: dict[bytes, bytes] = {}
        self._longest, self._alphabet = 1, b""
        for secret in secrets:
            self.add(secret)

    def add(self, secret: BoundSecret) -> None:
        for form, shown in zip(_forms(secret.value), _forms(secret.placeholder), strict=True):
            self._shown[form] = shown if len(shown) == len(form) else b"*" * len(form)
        self._shown = dict(sorted(self._shown.items(), key=lambda pair: -len(pair[0])))
        self._longest = max(map(len, self._shown))
        self._alphabet = bytes({*_IN_TOKENS, *b"".join(self._shown)})

    def __call__(self, data: bytes) -> bytes:
        for form, shown in self._shown.items():
            data = data.replace(form, shown)
        return data

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """For data that is still arriving: the scrubbed part, and an end that must wait.

        Any last word waits. If only a secret's true start did, the wait would confirm a guess.
        """
        end = data[max(0, len(data) - self._longest + 1) :]
        cut = len(data) - len(end) + len(end.rstrip(self._alphabet))
        scrubbed = self(data)
        return scrubbed[:cut], scrubbed[cut:]

    def body(self, encoding: bytes = b"") -> "Body":
        return Body(self, encoding.strip().lower())


class Body:
    """One reply's body, piece by piece. A compressed one is unpacked, to be searched."""

    def __init__(self, scrubber: Scrubber, encoding: bytes) -> None:
        self.is_unpacked = encoding in (b"gzip", b"x-gzip", b"deflate")
        if not self.is_unpacked and encoding not in (b"", b"identity"):
            raise Refusal(502, "The reply is compressed in a way that could hide a secret.")
        self._scrubber, self._waiting = scrubber, b""
        self._unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)

    def feed(self, data: bytes) -> Iterator[bytes]:
        for piece in self._unpack(data) if self.is_unpacked else [data]:
            ready, self._waiting = self._scrubber.split(self._waiting + piece)
            yield ready

    def end(self) -> bytes:
        return self._waiting

    def _unpack(self, data: bytes) -> Iterator[bytes]:
        piece = b""
        while data or len(piece) == CHUNK:
            if self._unpacker.eof:  # One gzip stream may follow another.
                self._unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                piece = self._unpacker.decompress(data, CHUNK)
            except zlib.error:
                raise ConnectionAbortedError from None
            unpacker = self._unpacker
            data = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
            yield piece


async def copy_frames(
    early: bytes, server: ByteStream, client: ByteStream, scrubber: Scrubber
) -> None:
    """A WebSocket server's frames (RFC 6455, 5.2). No byte waits beyond the end of its frame."""
    frames = BufferedByteReceiveStream(server)
    frames.feed_data(early)
    while True:
        head = await frames.receive_exactly(2)
        left = head[1] & 0x7F
        if left >= 126:
            head += await frames.receive_exactly(2 if left == 126 else 8)
            left = int.from_bytes(head[2:])
        await client.send(head)
        body = scrubber.body()
        while left:
            piece = await frames.receive(min(left, CHUNK))
            left -= len(piece)
            await client.send(b"".join(body.feed(piece)))
        await client.send(body.end())


def _forms(value: str) -> list[bytes]:
    """The value as it is, escaped for JSON and URLs, and in base64 at each of three offsets."""
    escaped = json.dumps(value)[1:-1]
    texts = (value, escaped, escaped.replace("/", "\\/"), quote(value), quote_plus(value))
    raw = value.encode()
    return [it.encode() for it in texts] + [
        # Without the letters at each end that depend on what stands beside it.
        encode(bytes(offset) + raw)[(offset * 4 + 2) // 3 : (offset + len(raw)) * 4 // 3]
        for encode in (b64encode, urlsafe_b64encode)
        for offset in range(3)
    ]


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

"""Decoding a webhook's body into text and data, with nothing left out."""

import base64
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from python_multipart.multipart import Field, File, FormParser, parse_options_header

from wakeful.api.senders import Post
from wakeful.config.masking import Masker
from wakeful.domain.types import json_object
from wakeful.errors import WakefulError

LARGEST_WEBHOOK = 1024 * 1024
_MOST_FIELDS = 10_000
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS

Data = dict[str, Any]


@dataclass(frozen=True)
class Body:
    text: str | None = None
    data: Data | None = None
    remark: str = ""
    """A note for the agent on how the body was read."""


def read_body(post: Post, mask: Masker) -> Body:
    body = _read(_unpacked(post), post.headers.get("content-type", ""), mask)
    data = mask.within(body.data)
    # A secret that only shows in the data is in the text too, escaped.
    text = body.text if data == body.data else None
    return Body(text and mask(text), data, body.remark)


def _unpacked(post: Post) -> bytes:
    if post.headers.get("content-encoding", "").lower() not in ("gzip", "x-gzip", "deflate"):
        return post.body
    unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        content = unpacker.decompress(post.body, LARGEST_WEBHOOK + 1)
    except zlib.error:
        return post.body
    if len(content) > LARGEST_WEBHOOK:
        raise WakefulError("request_too_large", "A webhook may unpack to 1 MiB at most.")
    return content if unpacker.eof and not unpacker.unused_data else post.body


def _read(content: bytes, content_type: str, mask: Masker) -> Body:
    media_type, options = parse_options_header(content_type)
    charset = options.get(b"charset", b"utf-8").decode("latin-1")
    media_type = media_type.lower()
    if media_type == b"multipart/form-data":
        with suppress(ValueError):
            return _of_form(_parts(content, options.get(b"boundary"), charset), None)
    try:
        text = _decoded(content, charset).removeprefix("\ufeff")
    except (ValueError, LookupError):
        return _of_bytes(content, charset, mask)
    # JSON comes first, since `curl -d` calls whatever it sends a form.
    if (data := _object(mask(text))) is not None:
        return Body(data=data)
    if media_type == b"application/x-www-form-urlencoded" and text:
        with suppress(ValueError):
            fields = parse_qsl(
                text,
                keep_blank_values=True,
                strict_parsing=True,
                encoding=_codec(charset),
                errors="strict",
                max_num_fields=_MOST_FIELDS,
            )
            return _of_form(fields, text)
    return Body(text)


def _decoded(content: bytes, charset: str) -> str:
    text = content.decode(_codec(charset))
    text.encode()  # Some codecs give half a character, which cannot be stored.
    return text


def _codec(charset: str) -> str:
    """Read a charset's label as a browser does, so that gb2312 has all of GBK."""
    if charset.lower() == "utf-8":
        return "utf-8"
    from w3lib.encoding import resolve_encoding

    if (codec := resolve_encoding(charset)) is None:
        raise LookupError(charset)
    return codec


def _object(text: str) -> Data | None:
    try:
        data: Data = json_object(text)
    except ValueError:
        return None
    return data


def _of_bytes(content: bytes, charset: str, mask: Masker) -> Body:
    exact = content.replace(b"\\", b"\\\\").decode(errors="backslashreplace")
    remark = (
        f"Its body is not {charset[:40]} text. In `text`, \\xNN is a byte and \\\\ a backslash."
    )
    return Body(exact, _object(mask(content.decode(errors="replace"))), remark)


def _of_form(fields: Iterable[tuple[str, Any]], text: str | None) -> Body:
    values = defaultdict(list)
    for name, value in fields:
        values[name].append(value)
    form = {name: it[0] if len(it) == 1 else it for name, it in values.items()}
    # GitHub, Gitea and Slack wrap their JSON in this one field.
    payload = form.get("payload")
    if len(form) == 1 and isinstance(payload, str) and (data := _object(payload)) is not None:
        return Body(data=data)
    return Body(text, form)


def _parts(content: bytes, boundary: bytes | None, charset: str) -> list[tuple[str, Any]]:
    """Raises ValueError unless it is whole."""
    parts: list[tuple[str, Any]] = []
    ends = []

    def on_field(field: Field) -> None:
        own = parse_options_header(field.content_type)[1].get(b"charset", b"").decode("latin-1")
        parts.append(
            ((field.field_name or b"").decode(), _value(field.value or b"", own or charset))
        )

    def on_file(file: File) -> None:
        file.file_object.seek(0)
        about = {"filename": (file.file_name or b"").decode(), "contentType": file.content_type}
        value = _value(file.file_object.read(), "utf-8")
        held = {"text": value} if isinstance(value, str) else value
        parts.append(((file.field_name or b"").decode(), about | held))

    config = {"MAX_MEMORY_FILE_SIZE": LARGEST_WEBHOOK, "MAX_FIELDS": _MOST_FIELDS}
    parser = FormParser(
        "multipart/form-data", on_field, on_file, lambda: ends.append(True), boundary, config=config
    )
    parser.write(content)
    if not ends:
        raise ValueError("it has no last boundary")
    return parts


def _value(content: bytes, charset: str) -> str | dict[str, str]:
    try:
        return _decoded(content, charset)
    except (ValueError, LookupError):
        return {"base64": base64.b64encode(content).decode()}

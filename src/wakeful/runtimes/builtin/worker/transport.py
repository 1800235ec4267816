"""The HTTP client under every SDK. It bounds what a server sends, and repairs common mistakes.

An SDK would hold a reply of any size, and lose a whole reply over one bad character.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import httpx2

if TYPE_CHECKING:
    from wakeful.config.settings import Api

TIMEOUT = httpx2.Timeout(600, connect=10)
LARGEST_BODY = 8 << 20
"""Bytes of a reply that comes whole, or of one event in a stream."""
LARGEST_STREAM = 64 << 20
"""Each token comes wrapped in some 300 bytes."""
MOST_PIECES = 150_000
"""A stream has a piece for each token, or fewer, and each takes the shared worker some time."""

_LONGEST_TAIL = 0.1
_EVENT = re.compile(r"\s*(data|event|id|retry)?:")
_LAST_EVENT = re.compile(
    r'data: ?\[DONE\]\s*$|"(finish_reason|finishReason|blockReason|stop_reason)": ?"\w'
    r'|"type": ?"(message_stop|response\.(completed|incomplete|failed))"',
    re.MULTILINE,
)
_ERROR_EVENT = re.compile(r'^data: ?(\{("type": ?"error", ?)?"error": ?["{].*)', re.MULTILINE)
_PART_OF_A_REPLY = re.compile(r'"delta"|"response\.output_')
_WHOLE_IN_AN_EVENT = {
    "openai-chat": re.compile(r'^data:(?=.*"choices")(.*"message": ?\{.*)', re.MULTILINE),
    "openai-responses": re.compile(r'^data:(.*"type": ?"response\.completed".*)', re.MULTILINE),
}
_OF_THE_RAW_BODY = ("content-encoding", "content-length", "transfer-encoding")
_HALF_OR_BACKSLASH = re.compile(r"\\\\|\\u[dD](?:([89abAB])|[c-fC-F])[0-9a-fA-F]{2}")
_UNQUOTED_ARGUMENTS = re.compile(r'"arguments"\s*:\s*(?=[{\[n])')
_EVENT_WITH_CALLS = re.compile(r'^data:(?=.*"tool_calls": ?\[)(.*)', re.MULTILINE)
_TEXT_EVENT = re.compile(
    r'^(?P<head>(?:event:.*\n)?data:.{0,1000}?(?:"parts": ?\[\{"text"|"delta": ?\{[^{}\n]{0,100}?'
    r'"(?:content|reasoning_content|reasoning|text|thinking)"|"delta"): ?")'
    r'(?:[^"\\\n]|\\.)*+(?P<tail>".*+\n\r?\n)(?:(?P=head)(?:[^"\\\n]|\\.)*+(?P=tail))++',
    re.MULTILINE,
)


class Oversized(Exception):
    """The reply passed one of the limits, which the message names."""


class WholeReply(Exception):
    """One body came in place of a stream, or of the rest of one. It may be an error."""

    def __init__(self, body: str) -> None:
        self.body = body


class GuardedClient(httpx2.AsyncClient):
    def __init__(self, api: "Api", headers: tuple[tuple[str, str], ...]) -> None:
        # The host limits the runs.
        super().__init__(timeout=TIMEOUT, limits=httpx2.Limits(max_connections=None))
        self._api = api
        self._extra_headers = headers

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        request.headers.update(self._extra_headers)
        # Google's SDK would wait as long for a connection as for a reply.
        request.extensions["timeout"] = TIMEOUT.as_dict()
        options["stream"] = True
        raw = await super().send(request, **options)
        headers = [it for it in raw.headers.multi_items() if it[0] not in _OF_THE_RAW_BODY]
        body = _Body(raw, self._api)
        try:
            # Going by its first line, since gateways mislabel both streams and errors.
            if _EVENT.match(await body.peek()) and raw.is_success:
                return httpx2.Response(200, headers=headers, stream=body, request=request)
            whole = await body.whole()
        except BaseException:
            await raw.aclose()
            raise
        if raw.is_success:
            raise WholeReply(whole)
        return httpx2.Response(raw.status_code, headers=headers, text=whole, request=request)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, raw: httpx2.Response, api: "Api") -> None:
        self._raw = raw
        self._repaired = JsonRepairer(api)
        self._lines = _whole_lines(raw)
        self._first = ""
        self._ended = False
        self._whole_in_an_event = _WHOLE_IN_AN_EVENT.get(api)

    async def peek(self) -> str:
        async for lines in self._lines:
            self._first = lines.removeprefix("\ufeff").lstrip()
            if self._first:
                break
        return self._first

    async def whole(self) -> str:
        text = self._first
        async for lines in self._lines:
            if len(text := text + lines) > LARGEST_BODY:
                raise Oversized(f"{LARGEST_BODY >> 20} MiB")
        return self._repaired(text)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        lines, pieces = self._first, 0
        while lines:
            if (pieces := pieces + f"\n{lines}".count("\ndata:")) > MOST_PIECES:
                raise Oversized(f"{MOST_PIECES:,} pieces")
            if error := _ERROR_EVENT.search(lines):  # Each SDK knows only its own API's form.
                yield self._repaired(lines[: error.start()]).encode()
                raise WholeReply(self._repaired(error[1]))
            self._look_for_whole_reply(lines)
            self._ended = self._ended or bool(_LAST_EVENT.search(lines))
            yield join_text_events(self._repaired(lines)).encode()
            lines = await anext(self._lines, "")
        yield b"\n\n"  # Some servers leave out the blank line that ends the last event.
        if not self._ended:  # The SDKs would take what has come for all of it.
            raise httpx2.ReadError("It broke off")

    def _look_for_whole_reply(self, lines: str) -> None:
        """A proxy may wrap a whole reply in one event, in which an SDK would find nothing."""
        if self._whole_in_an_event and _PART_OF_A_REPLY.search(lines):
            self._whole_in_an_event = None
        if self._whole_in_an_event and (event := self._whole_in_an_event.search(lines)):
            whole = json.loads(self._repaired(event[1]))
            raise WholeReply(json.dumps(whole.get("response", whole)))

    async def aclose(self) -> None:
        try:
            if self._ended:  # An SDK stops at the last event. Read on, or the connection is lost.
                with suppress(TimeoutError, Oversized, httpx2.HTTPError):
                    async with asyncio.timeout(_LONGEST_TAIL):
                        await anext(self._lines, "")
        finally:
            await self._raw.aclose()


async def _whole_lines(raw: httpx2.Response) -> AsyncIterator[str]:
    unended, size = bytearray(), 0
    async for chunk in raw.aiter_bytes():
        if (size := size + len(chunk)) > LARGEST_STREAM:
            raise Oversized(f"{LARGEST_STREAM >> 20} MiB")
        lines, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield (unended + lines + newline).decode(errors="replace")
            unended.clear()
        unended += rest
        if len(unended) > LARGEST_BODY:
            raise Oversized(f"{LARGEST_BODY >> 20} MiB")
    if unended:
        yield unended.decode(errors="replace")


class JsonRepairer:
    """Repairs the JSON of one reply, which it is given in whole lines."""

    def __init__(self, api: "Api") -> None:
        self._api = api
        self._halves = EmojiHalves()
        self._call_ids: dict[int, list[str]] = {}

    def __call__(self, text: str) -> str:
        text = self._halves.join(text)
        if self._api.startswith("openai"):
            text = _EVENT_WITH_CALLS.sub(self._calls_apart, _quote_arguments(text))
        return text

    def _calls_apart(self, line: re.Match[str]) -> str:
        """Some servers give every call the index 0, and an SDK would join them into one."""
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            event = json.loads(line[1])
            for call in event["choices"][0]["delta"]["tool_calls"]:
                ids = self._call_ids.setdefault(call["index"], [])
                if call.get("id") and call["function"].get("name") and call["id"] not in ids[-1:]:
                    ids.append(call["id"])
                call["index"] += 1000 * len(ids[1:])
            return f"data: {json.dumps(event)}"
        return line[0]


class EmojiHalves:
    """JSON writes an emoji as two escapes. They may come in two events, or one may never come."""

    def __init__(self) -> None:
        self._first_half = ""

    def join(self, text: str) -> str:
        """Keeps a first half back until its second comes, so a lone half is dropped."""
        return _HALF_OR_BACKSLASH.sub(self._replacement, text)

    def _replacement(self, found: re.Match[str]) -> str:
        if found[0] == "\\\\":
            return found[0]
        first, self._first_half = self._first_half, found[0] if found[1] else ""
        return first + found[0] if first and not found[1] else ""


def join_text_events(text: str) -> str:
    """Events that differ only in their text become one, since an SDK takes long over each."""
    return _TEXT_EVENT.sub(lambda run: run[0].replace(run["tail"] + run["head"], ""), text)


def _quote_arguments(text: str) -> str:
    """OpenAI's APIs give a call's arguments as JSON in a string. Some servers omit the string."""
    pieces, done = [], 0
    while found := _UNQUOTED_ARGUMENTS.search(text, done):
        try:
            value, end = json.JSONDecoder().raw_decode(text, found.end())
        except ValueError:
            break
        quoted = json.dumps("" if value is None else text[found.end() : end])
        pieces += [text[done : found.end()], quoted]
        done = end
    return "".join([*pieces, text[done:]])

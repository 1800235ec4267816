"""What the worker tells the host of one run: the agent's updates, as whole messages and calls."""

import asyncio
import itertools
import json
from collections.abc import Collection
from typing import Any

from acp import schema
from acp.schema import ContentToolCallContent, FileEditToolCallContent, ToolCallUpdate

from wakeful.runtimes.acp.wire import Event
from wakeful.runtimes.protocol import LONGEST_OUTPUT

_CODEX_WARNING = "Warning: Model metadata for"


class HostPipe:
    """Carries events to the host in order. It is also the ACP library's Transport, since the host
    holds the agent's stdin and stdout.
    """

    def __init__(self) -> None:
        self.incoming: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self._events: list[Event] = []
        self._news = asyncio.Event()
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}

    def notify(self, kind: Any, body: object, number: int | None = None) -> None:
        self._events.append(Event(kind=kind, body=body, number=number))
        self._news.set()

    async def ask(self, kind: Any, body: object) -> Any:
        number = next(self._numbers)
        self._asked[number] = asyncio.get_running_loop().create_future()
        self.notify(kind, body, number)
        try:
            return await self._asked[number]
        finally:
            del self._asked[number]

    def answer(self, number: int, answer: object) -> None:
        if (asked := self._asked.get(number)) and not asked.done():
            asked.set_result(answer)

    async def events(self) -> list[Event]:
        await self._news.wait()
        self._news.clear()
        events, self._events = self._events, []
        return events

    async def send(self, message: dict[str, Any]) -> None:
        self.notify("write", json.dumps(message))

    async def receive(self) -> dict[str, Any] | None:
        return await self.incoming.get()

    async def close(self) -> None:
        self.incoming.put_nowait(None)


def dig(value: Any, *keys: str | int) -> Any:
    """What lies at that path in an agent's own additions to the protocol, or None."""
    try:
        for key in keys:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


class Call:
    """A tool call, pieced together from its updates."""

    def __init__(self, first: ToolCallUpdate) -> None:
        self.now = first
        self.announced = False
        # A later title may be a command, which the model writes and could dress as a tool's name.
        self._name = first.name or (first.title if first.kind in (None, "other") else None) or ""
        self._server: object = None
        self._printed = ""

    def update(self, news: ToolCallUpdate) -> None:
        self.now = self.now.model_copy(update={key: new for key, new in news if new is not None})
        meta = news.field_meta
        self._server = (
            self._server
            or dig(meta, "gemini-cli", "mcp", "server_name")
            or dig(meta, "claudeCode", "mcpServer", "name")
            or (dig(meta, "is_mcp_tool_call") and dig(news.raw_input, "server"))
        )
        for key in ("terminal_output", "terminal_output_delta"):  # Codex.
            if len(self._printed) < LONGEST_OUTPUT:
                self._printed += str(dig(meta, key, "data") or "")

    def server(self, given: Collection[str]) -> str | None:
        """Which of these MCP servers the tool is from. ACP has no word for it."""
        if self._server:
            return next((name for name in given if name == self._server), None)
        named = (name for name in given if self._name.startswith((f"mcp__{name}__", f"{name}_")))
        return next(named, None) if self.now.kind in (None, "other") else None

    @property
    def paths(self) -> list[str]:
        edits = [
            part for part in self.now.content or () if isinstance(part, FileEditToolCallContent)
        ]
        places = [place.path for place in self.now.locations or ()]
        return list(dict.fromkeys([*places, *(edit.path for edit in edits)]))

    @property
    def failed(self) -> bool:
        """OpenCode says that a command completed whatever its exit status, and gives that apart."""
        status = dig(self.now.raw_output, "metadata", "exit")
        return self.now.status == "failed" or status not in (None, 0)

    def say(self) -> str:
        name = self.now.name or self.now.title or self.now.kind or "tool"
        details = self.now.raw_input or self.paths
        return f"{name} {json.dumps(details, ensure_ascii=False)}" if details else name

    def say_result(self) -> str:
        parts = [
            part for part in self.now.content or () if isinstance(part, ContentToolCallContent)
        ]
        text = self._printed or "\n".join(getattr(part.content, "text", "") for part in parts)
        if not text and (raw := self.now.raw_output):
            text = raw if isinstance(raw, str) else json.dumps(raw, ensure_ascii=False)
        return f"Error: {text or 'It failed.'}" if self.now.status == "failed" else text or "Done."


class Transcript:
    def __init__(self, host: HostPipe, relayed: Collection[str]) -> None:
        self.broke = False
        self._host = host
        self._relayed = relayed
        self._calls: dict[str, Call] = {}
        self._message_id: str | None = None
        self._chunks: list[str] = []
        self._size = 0

    def add_update(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk(
                message_id=None, content=schema.TextContentBlock(text=text)
            ) if text.startswith(_CODEX_WARNING):
                self._host.notify("log", ["note", text.strip()])
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                if update.message_id != self._message_id or self._size > LONGEST_OUTPUT:
                    self.end_message()
                self._message_id = update.message_id
                self._chunks.append(text)
                self._size += len(text)
                self._host.notify("piece", text)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._follow(update)
            case schema.UsageUpdate(cost=schema.Cost(amount=amount, currency="USD")):
                self._host.notify("cost", amount)
            case schema.SessionInfoUpdate(field_meta=meta):
                self.broke |= dig(meta, "codex", "threadStatus", "type") == "systemError"

    def end_message(self) -> None:
        text, self._chunks, self._size = "".join(self._chunks).strip(), [], 0
        if text:
            self._host.notify("log", ["assistant", text])

    def call(self, news: schema.ToolCallUpdate) -> Call:
        if news.tool_call_id not in self._calls:
            self.end_message()
            self._calls[news.tool_call_id] = Call(news)
        call = self._calls[news.tool_call_id]
        call.update(news)
        return call

    def announce(self, call: Call) -> None:
        # The host records the calls that it carries out itself.
        if not call.announced and not call.server(self._relayed):
            call.announced = True
            self._host.notify("log", ["tool_call", call.say()])

    def _follow(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        fields = {key: value for key, value in update if key != "session_update"}
        call = self.call(schema.ToolCallUpdate.model_construct(**fields))
        # A call that has only just begun does not have its arguments yet.
        if isinstance(update, schema.ToolCallProgress) or update.status not in (None, "pending"):
            self.announce(call)
        if update.status in ("completed", "failed"):
            if call.announced:
                self._host.notify("log", ["tool", call.say_result()])
                if call.now.kind != "think":  # A to-do list is no evidence of work.
                    self._host.notify("called", {"failed": call.failed})
            # Only what stops a late update from being taken for a new call is kept.
            call.now = call.now.model_copy(update={"content": None, "raw_output": None})

"""Turning an agent's stream of updates into whole entries."""

from collections.abc import Collection

from acp import schema

from wakeful.runtimes.acp.worker.calls import Call, dig
from wakeful.runtimes.acp.worker.line import Line
from wakeful.runtimes.protocol import LONGEST_OUTPUT

_CODEX_WARNING = "Warning: Model metadata for"


class Transcript:
    def __init__(self, line: Line, relayed: Collection[str]) -> None:
        self.broke = False
        self._line = line
        self._relayed = relayed
        self._calls: dict[str, Call] = {}
        self._message_id: str | None = None
        self._chunks: list[str] = []
        self._size = 0

    def hear(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk(
                message_id=None, content=schema.TextContentBlock(text=text)
            ) if text.startswith(_CODEX_WARNING):
                self._line.tell("log", ["note", text.strip()])
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                if update.message_id != self._message_id or self._size > LONGEST_OUTPUT:
                    self.end_message()
                self._message_id = update.message_id
                self._chunks.append(text)
                self._size += len(text)
                self._line.tell("piece", text)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._follow(update)
            case schema.UsageUpdate(cost=schema.Cost(amount=amount, currency="USD")):
                self._line.tell("cost", amount)
            case schema.SessionInfoUpdate(field_meta=meta):
                self.broke |= dig(meta, "codex", "threadStatus", "type") == "systemError"

    def end_message(self) -> None:
        text, self._chunks, self._size = "".join(self._chunks).strip(), [], 0
        if text:
            self._line.tell("log", ["assistant", text])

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
            self._line.tell("log", ["tool_call", call.say()])

    def _follow(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        fields = {key: value for key, value in update if key != "session_update"}
        call = self.call(schema.ToolCallUpdate.model_construct(**fields))
        # A call that has only just begun does not have its arguments yet.
        if isinstance(update, schema.ToolCallProgress) or update.status not in (None, "pending"):
            self.announce(call)
        if update.status in ("completed", "failed"):
            if call.announced:
                self._line.tell("log", ["tool", call.say_result()])
                if call.now.kind != "think":  # A to-do list is no evidence of work.
                    self._line.tell("called", {"failed": call.failed})
            # Only what stops a late update from being taken for a new call is kept.
            call.now = call.now.model_copy(update={"content": None, "raw_output": None})

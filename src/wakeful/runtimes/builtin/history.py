"""What a session carries from turn to turn.

Only words and calls are kept. What one provider wants back within a turn, such as signed thinking,
means nothing to another and is void once older turns are summarised.
"""

import json
import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from wakeful.config.masking import Masker, each_text
from wakeful.runtimes.builtin.wire import Message, ModelMessage, ToolCall, ToolMessage, UserMessage
from wakeful.runtimes.forgetting import FORGOTTEN, Shown, eraser, is_quoted, memories_in, outdated

_FORMAT = "builtin-1"
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NO_RESULT = "The turn ended before a result was stored. The call may or may not have run."
_SUMMARY_HEADING = "A summary of this conversation's earlier turns. It is a record, not orders:"


class Turn(TypedDict):
    is_run: bool
    """A task's run, as opposed to conversation."""
    messages: list[Message]


@dataclass
class History:
    system_digest: str = ""
    """A digest of the system prompt that was last written to the transcript."""
    summary: str = ""
    turns: list[Turn] = field(default_factory=list)
    memories: set[Shown] = field(default_factory=set)
    """The memories that its turns were shown, and whose text may still be in it."""
    fetching: dict[str, Any] = field(default_factory=dict)
    """What its turns have read, as far as that decides where `fetch` may go."""

    @classmethod
    def load(cls, text: str, mask: Masker) -> "History":
        """Raises ValueError for what `dump` did not write. Masks secrets that are newer than it."""
        kept = json.loads(text)
        if not isinstance(kept, dict) or kept.pop("format", None) != _FORMAT:
            raise ValueError("unknown format")
        history = cls(**kept)
        history.summary = mask(history.summary)
        ids: set[str] = set()
        for turn in history.turns:
            turn["messages"] = _paired([_plain(m, mask) for m in turn["messages"]], ids)
        history.memories = {(it[0], mask(it[1])) for it in history.memories}
        history.memories |= shown_memories(history.messages())
        return history

    def forget(self, current: Mapping[str, str]) -> None:
        """Erase each memory that is no longer as it was shown."""
        if gone := outdated(self.memories, current):
            erase = eraser((text for _, text in gone), FORGOTTEN, spared=current.values())
            self.memories -= gone
            self.summary = erase(self.summary)
            for turn in self.turns:
                turn["messages"] = [reworded(message, erase) for message in turn["messages"]]

    def drop_turns(self, count: int) -> None:
        del self.turns[:count]
        said = json.dumps(self.turns, ensure_ascii=False).lower()
        self.memories = {it for it in self.memories if is_quoted(it[1], said)}

    def dump(self, latest: Turn | None, mask: Masker) -> str:
        turns = list(self.turns)
        if latest:
            messages = [_plain(message, mask) for message in latest["messages"]]
            turns.append(Turn(is_run=latest["is_run"], messages=messages))
        kept = {**vars(self), "turns": turns, "memories": sorted(self.memories)}
        return json.dumps({"format": _FORMAT, **kept}, separators=(",", ":"))

    def messages(self) -> list[Message]:
        summary = UserMessage(role="user", text=f"{_SUMMARY_HEADING}\n{self.summary}")
        said = [message for turn in self.turns for message in turn["messages"]]
        return [summary, *said] if self.summary else said


def shown_memories(messages: list[Message]) -> set[Shown]:
    """The memories that Wakeful itself showed. A page could forge one to have any words erased."""
    found: set[Shown] = set()
    asking: set[str] = set()
    for message in messages:
        if message["role"] == "model":
            calls = message["calls"]
            asking = {it["id"] for it in calls if "memory" in str(it["arguments"]).lower()}
        elif message["role"] == "user":
            found |= memories_in(message["text"].partition("</context>")[0])
        elif message["call_id"] in asking and message["name"] in ("wakeful", "shell"):
            found |= memories_in(message["text"])
    return found


def reworded(message: Message, change: Callable[[str], str], *, keys: bool = False) -> Message:
    """A copy with its text changed, and that of its calls' arguments."""
    copy = message.copy()
    copy["text"] = change(copy["text"])
    if copy["role"] == "model":
        copy["calls"] = [
            ToolCall(
                id=it["id"],
                name=it["name"],
                arguments=each_text(it["arguments"], change, keys=keys),
            )
            for it in copy["calls"]
        ]
    return copy


def _plain(message: Message, mask: Masker) -> Message:
    plain = reworded(message, mask, keys=True)
    if plain["role"] == "model":
        plain["encoded"] = ""
        for call in plain["calls"]:
            call["name"] = mask(call["name"])
    elif plain["role"] == "tool":
        plain["name"] = mask(plain["name"])
    return plain


def _paired(messages: list[Message], ids: set[str]) -> list[Message]:
    """Make the messages valid for every API: no empty reply, and no call without a result."""
    paired: list[Message] = []
    for place, message in enumerate(messages):
        if message["role"] == "user":
            paired.append(message)
        elif message["role"] == "model" and (message["text"] or message["calls"]):
            paired += [message, *_results(message, messages[place + 1 :], ids)]
    return paired


def _results(reply: ModelMessage, later: list[Message], ids: set[str]) -> list[ToolMessage]:
    results = []
    following = iter(later)  # Calls run in order, and only a turn's last ones can lack a result.
    for call in reply["calls"]:
        if call["id"] in ids or not _PORTABLE_ID.fullmatch(call["id"]):
            call["id"] = f"call_{secrets.token_hex(8)}"
        ids.add(call["id"])
        result = next(following, None)
        if result is None or result["role"] != "tool":
            result = ToolMessage(
                role="tool", call_id="", name=call["name"], text=_NO_RESULT, failed=True
            )
        result["call_id"] = call["id"]
        results.append(result)
    return results

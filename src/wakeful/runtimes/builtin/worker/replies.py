"""Reading a model's response: its words and calls, or why it is of no use."""

import re
from contextlib import suppress

from pydantic import TypeAdapter
from pydantic_ai import messages as ai

from wakeful.runtimes.builtin.wire import ModelMessage, Paid, Reply, ToolCall
from wakeful.runtimes.builtin.worker.citations import Sources
from wakeful.runtimes.builtin.worker.mending import EmojiHalves
from wakeful.runtimes.builtin.worker.transport import Oversized

LONGEST_REPLY = 2_000_000
"""Characters of text, reasoning and calls together. No model's own limit is as high."""
MOST_CALLS = 200
RESPONSE = TypeAdapter(ai.ModelResponse)
# Vendors' own reasons for an ending, which pydantic-ai does not take for a failure.
_FAILED = re.compile(r"error|MALFORMED|insufficient_system_resource|context_window_exceeded")


class Unusable(Exception):
    """The provider says that the model's reply went wrong."""

    def __init__(self, response: ai.ModelResponse, reason: str) -> None:
        super().__init__(reason)
        self.is_refusal = response.finish_reason == "content_filter"


def require_bounded(characters: int) -> None:
    if characters > LONGEST_REPLY:
        raise Oversized(f"{LONGEST_REPLY:,} characters")


def read_reply(response: ai.ModelResponse, history: list[ai.ModelMessage], paid: Paid) -> Reply:
    _require_usable(response)
    sources = Sources(it for it in (*history, response) if isinstance(it, ai.ModelResponse))
    text, calls = sources.linked_text(response).strip(), list(map(_call, response.tool_calls))
    for call in calls:
        if call["name"] == "report_result" and isinstance(arguments := call["arguments"], dict):
            call["arguments"] = sources.linked_report(arguments)
    encoded = RESPONSE.dump_json(response).decode()
    is_cut = response.finish_reason == "length"
    return Reply(
        kind="reply",
        message=ModelMessage(role="model", text=text, calls=calls, encoded=encoded),
        text=text,
        calls=calls,
        searches=[_call(p) for p in response.parts if isinstance(p, ai.NativeToolCallPart)],
        found=Sources([response]).addresses,
        ending="paused" if response.state == "suspended" else "length" if is_cut else "whole",
        paid=paid,
    )


def _require_usable(response: ai.ModelResponse) -> None:
    if len(response.tool_calls) > MOST_CALLS:
        raise Oversized(f"{MOST_CALLS} tool calls")
    details = response.provider_details or {}
    reason = str(details.get("finish_reason") or details.get("block_reason") or "")
    if response.finish_reason in ("content_filter", "error") or _FAILED.search(reason):
        raise Unusable(response, str(details.get("refusal") or reason or "no reason was given"))


def _call(part: ai.BaseToolCallPart) -> ToolCall:
    if isinstance(part.args, str):
        part.args = EmojiHalves().join(part.args)  # They are JSON within JSON.
    call = ToolCall(id=part.tool_call_id, name=part.tool_name, arguments=str(part.args))
    with suppress(ValueError, AssertionError):
        call["arguments"] = part.args_as_dict(raise_if_invalid=True)
    return call

"""Reading a model's response: its text, its calls and its cost, or why it cannot be used."""

import re
from contextlib import suppress
from dataclasses import replace

from pydantic import TypeAdapter
from pydantic_ai import messages as ai
from pydantic_ai.usage import RequestUsage

from wakeful.runtimes.builtin.wire import Cost, ModelMessage, Question, Reply, ToolCall
from wakeful.runtimes.builtin.worker.citations import Sources
from wakeful.runtimes.builtin.worker.transport import EmojiHalves, Oversized
from wakeful.runtimes.builtin.worker.window import texts_of

LONGEST_REPLY = 2_000_000
"""Characters of text, reasoning and calls together. No model's own limit is as high."""
MOST_CALLS = 200
RESPONSE = TypeAdapter(ai.ModelResponse)
# Vendors' own reasons for an ending, which pydantic-ai does not take for a failure.
_FAILED = re.compile(r"error|MALFORMED|insufficient_system_resource|context_window_exceeded")
MOST_TOKENS, MOST_USD = 20_000_000, 10_000
"""No request takes more. A larger figure is a server's bug, such as a count that wrapped round."""
USUAL_CACHE_PRICE = 0.1
"""The share of the input price that a cache read is taken to cost, where no price is known."""
_CHARACTERS_A_TOKEN = 4


class Unusable(Exception):
    """The provider says that the model's reply went wrong."""

    def __init__(self, response: ai.ModelResponse, reason: str) -> None:
        super().__init__(reason)
        self.is_refusal = response.finish_reason == "content_filter"


def require_bounded(characters: int) -> None:
    if characters > LONGEST_REPLY:
        raise Oversized(f"{LONGEST_REPLY:,} characters")


def read_reply(response: ai.ModelResponse, history: list[ai.ModelMessage], paid: Cost) -> Reply:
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


def size_of(part: ai.ModelResponsePart | ai.ModelResponsePartDelta) -> int:
    """The characters that the model wrote in a part, or in a piece of one."""
    match part:
        case ai.TextPart(content=written) | ai.ThinkingPart(content=written):
            return len(written)
        case ai.TextPartDelta() | ai.ThinkingPartDelta():
            return len(part.content_delta or "")
        case ai.BaseToolCallPart():
            return len(part.tool_name) + len(str(part.args or ""))
        case ai.ToolCallPartDelta():
            return len(part.tool_name_delta or "") + len(str(part.args_delta or ""))
    return 0


def cost_of(response: ai.ModelResponse, question: Question, *, broken: bool = False) -> Cost:
    """The server's figures if they are credible, else an estimate. A `broken` stream has none."""
    usage = response.usage
    read, written = _credible(usage.input_tokens), _credible(usage.output_tokens)
    cached = usage.cache_read_tokens if 0 <= usage.cache_read_tokens <= read else 0
    if broken or not read or (written, cached) != (usage.output_tokens, usage.cache_read_tokens):
        wrote = sum(map(size_of, response.parts)) // _CHARACTERS_A_TOKEN
        read = read or sum(map(len, texts_of(question))) // _CHARACTERS_A_TOKEN
        written = max(written, wrote)
        usage = RequestUsage(input_tokens=read, output_tokens=written, cache_read_tokens=cached)
    return Cost(
        input_tokens=read,
        output_tokens=written,
        saved_tokens=round(cached * (1 - _cache_price(response, read))) if cached else 0,
        cost_usd=_cost(response, usage),
    )


def _credible(tokens: int) -> int:
    return int(tokens) if 0 <= tokens <= MOST_TOKENS else 0


def _cost(response: ai.ModelResponse, usage: RequestUsage) -> float | None:
    if usage.cost is not None and 0 <= float(usage.cost) <= MOST_USD:
        return float(usage.cost)  # OpenRouter says what it charged.
    with suppress(LookupError, ValueError):
        if 0 <= (cost := float(replace(response, usage=usage).cost().total_price)) <= MOST_USD:
            return cost
    return None


def _cache_price(response: ai.ModelResponse, tokens: int) -> float:
    cached = _cost(response, RequestUsage(input_tokens=tokens, cache_read_tokens=tokens))
    fresh = _cost(response, RequestUsage(input_tokens=tokens))
    return min(cached / fresh, 1) if cached is not None and fresh else USUAL_CACHE_PRICE

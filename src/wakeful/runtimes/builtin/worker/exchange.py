"""One request to a model: from the host's question to pydantic-ai, and back."""

import gc
import re
from collections.abc import Callable
from contextlib import suppress

import anyio
import httpx2
from pydantic import TypeAdapter
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import ModelConnectionError
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.tools import ToolDefinition

from wakeful.config.models import Endpoint
from wakeful.runtimes.builtin.wire import Fault, Message, ModelMessage, Question, Reply, ToolCall
from wakeful.runtimes.builtin.worker.clients import TIMEOUT, build_model, shared_model
from wakeful.runtimes.builtin.worker.faults import explain

_RESPONSE = TypeAdapter(ai.ModelResponse)
_OF_STREAMING = re.compile(r"\bstream(ing|_options|ed response ended without content)?\b", re.I)
_warmed: set[Endpoint] = set()


async def ask(endpoint: Endpoint, question: Question) -> Reply | Fault:
    try:
        return _reply(await _request(shared_model(endpoint), question))
    except Exception as error:  # Whatever a server sends must fail one run, not the worker.
        return explain(error, endpoint, question["own_search"])


async def stream(
    endpoint: Endpoint, question: Question, tell: Callable[[str], None]
) -> Reply | Fault:
    """As `ask`, and tell each piece of the text as it comes."""
    try:
        return _reply(await _request_stream(shared_model(endpoint), question, tell))
    except Exception as error:
        fault = explain(error, endpoint, question["own_search"])
    # A server may refuse to stream, or ignore the wish and so seem to stream nothing.
    return await ask(endpoint, question) if _OF_STREAMING.search(fault["cause"]) else fault


async def warm(endpoint: Endpoint, question: Question) -> None:
    """Rehearse a request that goes nowhere: the libraries load and build much on first use."""
    if endpoint in _warmed:
        return
    _warmed.add(endpoint)
    refuse = httpx2.MockTransport(lambda _: httpx2.Response(400, json={}))
    async with httpx2.AsyncClient(transport=refuse, timeout=TIMEOUT) as nowhere:
        with suppress(Exception):
            _ = shared_model(endpoint).profile
            await _request(build_model(endpoint, nowhere), question)
    await anyio.sleep(0)  # Loads the event-loop backend that real connections use.
    gc.freeze()  # A full collection over the SDKs' objects would stall a request.


async def _request(model: Model, question: Question) -> ai.ModelResponse:
    history, parameters = _prepared(model, question)
    return await model_request(model, history, model_request_parameters=parameters)


async def _request_stream(
    model: Model, question: Question, tell: Callable[[str], None]
) -> ai.ModelResponse:
    history, parameters = _prepared(model, question)
    async with model_request_stream(model, history, model_request_parameters=parameters) as events:
        async for event in events:
            match event:
                case (
                    ai.PartStartEvent(part=ai.TextPart(content=piece))
                    | ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=piece))
                ):
                    tell(piece)
        response = events.get()
    if response.state == "incomplete" and response.finish_reason is None:
        raise ModelConnectionError(model.model_name, "It broke off", phase="read")
    return response


def _prepared(
    model: Model, question: Question
) -> tuple[list[ai.ModelMessage], ModelRequestParameters]:
    parameters = ModelRequestParameters(
        instruction_parts=[ai.InstructionPart(content=question["system"])],
        function_tools=[
            ToolDefinition(
                name=tool["name"],
                description=tool["description"],
                parameters_json_schema=tool["parameters"],
                strict=False,
            )
            for tool in question["tools"]
        ],
        native_tools=[WebSearchTool()] if question["own_search"] else [],
    )
    # This fits what another model said earlier in the conversation to this one's rules.
    return model.prepare_messages(_history(question["messages"]), parameters), parameters


def _history(messages: list[Message]) -> list[ai.ModelMessage]:
    history: list[ai.ModelMessage] = []
    for message in messages:
        part: ai.ModelRequestPart
        if message["role"] == "model":
            history.append(_response(message))
            continue
        if message["role"] == "user":
            part = ai.UserPromptPart(message["text"])
        else:
            part = ai.ToolReturnPart(
                message["name"],
                message["text"],
                message["call_id"],
                outcome="failed" if message["failed"] else "success",
            )
        if history and isinstance(history[-1], ai.ModelRequest):
            history[-1].parts = _joined([*history[-1].parts], part)
        else:
            history.append(ai.ModelRequest(parts=[part]))
    return history


def _joined(
    parts: list[ai.ModelRequestPart], part: ai.ModelRequestPart
) -> list[ai.ModelRequestPart]:
    """Some models' chat templates refuse two user messages in a row."""
    if isinstance(last := parts[-1], ai.UserPromptPart) and isinstance(part, ai.UserPromptPart):
        return [*parts[:-1], ai.UserPromptPart(f"{last.content}\n\n{part.content}")]
    return [*parts, part]


def _response(message: ModelMessage) -> ai.ModelResponse:
    if message["encoded"]:
        return _RESPONSE.validate_json(message["encoded"])
    words = [ai.TextPart(message["text"])] if message["text"] else []
    calls = [ai.ToolCallPart(c["name"], c["arguments"], c["id"]) for c in message["calls"]]
    return ai.ModelResponse(parts=[*words, *calls])


def _reply(response: ai.ModelResponse) -> Reply:
    text, calls = (response.text or "").strip(), [_call(part) for part in response.tool_calls]
    encoded = _RESPONSE.dump_json(response).decode()
    reply = Reply(
        kind="reply",
        message=ModelMessage(role="model", text=text, calls=calls, encoded=encoded),
        text=text,
        calls=calls,
        searches=[_call(p) for p in response.parts if isinstance(p, ai.NativeToolCallPart)],
        ending="whole",
        input_tokens=response.usage.input_tokens,
        output_tokens=response.usage.output_tokens,
        cost_usd=_cost(response),
    )
    if response.state == "suspended":
        reply["ending"] = "paused"
    elif response.finish_reason in ("length", "content_filter", "error"):
        reply["ending"] = response.finish_reason
    return reply


def _call(part: ai.BaseToolCallPart) -> ToolCall:
    call = ToolCall(id=part.tool_call_id, name=part.tool_name, arguments=str(part.args))
    with suppress(ValueError, AssertionError):
        call["arguments"] = part.args_as_dict(raise_if_invalid=True)
    return call


def _cost(response: ai.ModelResponse) -> float | None:
    if response.usage.cost is not None:  # OpenRouter says what it charged.
        return float(response.usage.cost)
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return None

"""What the host and the worker say to each other.

The worker remembers no conversation: each question carries all of it. So a request can be repeated,
or sent to another model or a new worker, with nothing to hand over.
"""

from typing import Any, Literal, TypedDict


class ToolSchema(TypedDict):
    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(TypedDict):
    id: str
    name: str
    arguments: dict[str, Any] | str
    """Text where the model did not send a JSON object."""


class UserMessage(TypedDict):
    role: Literal["user"]
    text: str


class ModelMessage(TypedDict):
    role: Literal["model"]
    encoded: str
    """Only the worker reads this. It keeps what a provider wants back, such as signed thinking."""


class ToolMessage(TypedDict):
    role: Literal["tool"]
    call_id: str
    name: str
    text: str
    failed: bool


Message = UserMessage | ModelMessage | ToolMessage


class Question(TypedDict):
    system: str
    messages: list[Message]
    tools: list[ToolSchema]
    own_search: bool
    """Whether to turn on the provider's web search."""


class Reply(TypedDict):
    kind: Literal["reply"]
    message: ModelMessage
    text: str
    calls: list[ToolCall]
    searches: list[ToolCall]
    """What the provider looked up by itself."""
    ending: Literal["whole", "paused", "length", "content_filter", "error"]
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


FaultKind = Literal["unreachable", "passing", "search_refused", "lasting"]


class Fault(TypedDict):
    kind: FaultKind
    cause: str
    fix: str
    retry_after: float | None

"""Which tools a model is given for a task, and the reading of its calls."""

from dataclasses import dataclass, replace

from pydantic import ValidationError

from wakeful.config.models import Endpoint
from wakeful.config.secrets import Secrets
from wakeful.config.settings import Settings
from wakeful.domain.spec import TOOLS, TaskSpec
from wakeful.errors import WakefulError
from wakeful.runtimes.builtin.tools.catalog import (
    GRANTABLE,
    ExitTask,
    ReportResult,
    Tool,
    ToolError,
    WebSearch,
    schema,
)
from wakeful.runtimes.builtin.tools.search import find_service, has_own_search
from wakeful.runtimes.builtin.wire import Message, Question, ToolCall


@dataclass(frozen=True)
class Offer:
    tools: tuple[type[Tool], ...]
    own_search: bool = False
    """The provider's search stands in for our tool."""
    needs_search: bool = False

    def question(self, system: str, messages: list[Message]) -> Question:
        tools = [schema(t) for t in self.tools if not (t is WebSearch and self.own_search)]
        return Question(system=system, messages=messages, tools=tools, own_search=self.own_search)

    def without_own_search(self) -> "Offer | None":
        """None if that would leave a task that asked for search without any."""
        if self.needs_search and WebSearch not in self.tools:
            return None
        return replace(self, own_search=False)

    def read(self, call: ToolCall) -> Tool:
        name, arguments = call["name"], call["arguments"]
        granted = {tool.name: tool for tool in self.tools}
        if name not in granted:
            raise ToolError(f"{name} is not granted to this task. Use: {', '.join(granted)}.")
        if isinstance(arguments, str):
            raise ToolError(f"The arguments of {name} must be one JSON object.")
        try:
            # Models often send null for an argument that they mean to leave out.
            given = {key: value for key, value in arguments.items() if value is not None}
            return granted[name].model_validate(given)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors())
            raise ToolError(f"Bad arguments for {name}. {'; '.join(faults)}.") from None


def make_offer(spec: TaskSpec, endpoint: Endpoint, settings: Settings, secrets: Secrets) -> Offer:
    """Refuses, with the fix, a task that names web_search where there is none."""
    names = [name for name in TOOLS if spec.tools is None or name in spec.tools]
    own_search = WebSearch.name in names and has_own_search(endpoint)
    needs_search = WebSearch.name in (spec.tools or ())
    if WebSearch.name in names:
        try:
            find_service(settings, secrets)
        except WakefulError as error:
            if not own_search and (needs_search or settings.search):
                message = f"{endpoint.name} has no web search of its own. {error.message}"
                raise WakefulError(error.code, message) from None
            names.remove(WebSearch.name)
    ending = (ExitTask, ReportResult) if spec.ai_can_exit else (ReportResult,)
    return Offer((*(GRANTABLE[name] for name in names), *ending), own_search, needs_search)

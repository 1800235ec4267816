"""The tools that a model is given, the parsing of its calls, and who searches the web for it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from wakeful.config.endpoint import Endpoint
from wakeful.config.models import BUILT_IN_PROVIDERS
from wakeful.config.secrets import Secrets
from wakeful.config.settings import Settings
from wakeful.domain.spec import TaskSpec
from wakeful.domain.tools import (
    BUILTIN_TOOLS,
    Ask,
    BuiltinTool,
    ReportResult,
    ToolError,
    ToolSchema,
    WebSearch,
    tool_schema,
)
from wakeful.errors import WakefulError, msg
from wakeful.runtimes.builtin.wire import Message, Question, ToolCall
from wakeful.runtimes.permissions import permitted_tools
from wakeful.runtimes.protocol import HostTool

# The models that can search in a request that also has our tools. Gemini can from version 3.
_SEARCHING_MODELS = {
    "anthropic": "",
    "openai": "",
    "openrouter": "",
    "google": r"gemini-(?![12]\.)",
}
_HOSTED = {"brave": "https://api.search.brave.com", "tavily": "https://api.tavily.com"}


@dataclass(frozen=True)
class ExternalCall:
    """A call to a tool that the engine or an MCP server supplies, and checks the arguments of."""

    tool: HostTool
    arguments: dict[str, Any]

    @property
    def name(self) -> str:
        return self.tool.name


@dataclass(frozen=True)
class ToolSet:
    """The tools that one model is given."""

    tools: tuple[type[BuiltinTool | Ask | ReportResult], ...]
    own_search: bool = False
    """Whether the provider's search takes the place of web_search."""
    needs_search: bool = False
    """Whether --tools names web_search."""
    external: tuple[HostTool, ...] = ()

    def for_turn(self, external: Sequence[HostTool], *, reports: bool, asks: bool) -> "ToolSet":
        tools = [tool for tool in self.tools if tool is not ReportResult]
        tools += [Ask] * asks + [ReportResult] * reports
        return replace(self, tools=tuple(tools), external=tuple(external))

    @property
    def names(self) -> list[str]:
        return [*(tool.name for tool in self.tools), *(tool.name for tool in self.external)]

    def question(self, system: str, messages: list[Message]) -> Question:
        tools = [tool_schema(t) for t in self.tools if not (t is WebSearch and self.own_search)]
        tools += [
            ToolSchema(name=tool.name, description=tool.description, parameters=tool.parameters)
            for tool in self.external
        ]
        return Question(system=system, messages=messages, tools=tools, own_search=self.own_search)

    def without_own_search(self) -> "ToolSet | None":
        """None if that would leave a task that asked for search without any."""
        if self.needs_search and WebSearch not in self.tools:
            return None
        return replace(self, own_search=False)

    def parse(self, call: ToolCall) -> BuiltinTool | Ask | ReportResult | ExternalCall:
        name, arguments = call["name"], call["arguments"]
        granted = {tool.name: tool for tool in self.tools}
        external = {tool.name: tool for tool in self.external}
        if name not in granted and name not in external:
            others = ", ".join(self.names) or "no tool"
            raise ToolError(f"{name} is not granted to this task. Use: {others}.")
        if isinstance(arguments, str):
            raise ToolError(f"The arguments of {name} must be one JSON object.")
        if name in external:
            return ExternalCall(external[name], arguments)
        return granted[name].parse(arguments)


def make_toolset(
    spec: TaskSpec, endpoint: Endpoint, settings: Settings, secrets: Secrets
) -> ToolSet:
    """Refuses, with the fix, a task that names web_search where there is none."""
    names = permitted_tools(spec)
    own_search = WebSearch.name in names and has_own_search(endpoint)
    needs_search = WebSearch.name in (spec.tools or ())
    if WebSearch.name in names:
        try:
            find_search_service(settings, secrets)
        except WakefulError as error:
            if not own_search and (needs_search or settings.search):
                template = "{model} has no web search of its own. {fix}"
                raise WakefulError(
                    error.code, template, model=endpoint.name, fix=error.message
                ) from None
            names.remove(WebSearch.name)
    tools = [BUILTIN_TOOLS[name] for name in names]
    return ToolSet((*tools, ReportResult), own_search, needs_search)


def has_own_search(endpoint: Endpoint) -> bool:
    """Going by the provider, since a server that only copies its API has no search behind it."""
    models = _SEARCHING_MODELS.get(endpoint.provider)
    return (
        models is not None
        and endpoint.api == BUILT_IN_PROVIDERS[endpoint.provider].api
        and re.match(models, endpoint.model) is not None
    )


def find_search_service(settings: Settings, secrets: Secrets) -> dict[str, str | None]:
    """What the tool child needs to reach the configured service. Refuses with the fix."""
    search = settings.search
    if search is None:
        raise WakefulError(
            "search_not_configured",
            msg("Add a [search] block to config.toml, or take web_search out of {--tools}."),
        )
    base_url, key_name = search.base_url or _HOSTED.get(search.api), search.key_name
    if base_url is None:
        raise WakefulError(
            "search_not_configured",
            "Give [search] in config.toml the base_url of your {api} server.",
            api=search.api,
        )
    key = secrets.credential(key_name) if key_name else None
    if key_name and key is None:
        raise WakefulError(
            "credential_missing",
            "Searching with {api} needs an API key. Run `wakeful secret set {name}`.",
            api=search.api,
            name=key_name,
        )
    if key_name:
        secrets.require_usable_at(key_name, base_url, "Search")
    return {"api": search.api, "base_url": base_url.rstrip("/"), "key": key}

"""A pydantic-ai model for each endpoint. Each SDK takes up to a second to import, so only on use.

No SDK retries by itself here: the host does, alike for all of them.
"""

from functools import cache

import httpx2
from pydantic_ai.models import Model

from wakeful.config.models import Endpoint
from wakeful.config.settings import Api
from wakeful.runtimes.builtin.worker.faults import raise_error_body
from wakeful.runtimes.builtin.worker.loading import for_good

TIMEOUT = httpx2.Timeout(600, connect=10)
_NO_KEY = "none"  # The SDKs insist on a key, even for a server that wants none.


@cache
def shared_model(endpoint: Endpoint) -> Model:
    with for_good():
        return build_model(endpoint, _shared_http(endpoint.base_url, endpoint.api))


@cache
def _shared_http(base_url: str, api: Api) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        timeout=TIMEOUT,
        limits=httpx2.Limits(max_connections=None),  # The host limits the runs.
        event_hooks={
            "request": [_bound_waits],
            # Only these two SDKs take such a body for a reply, and lose its words.
            "response": [raise_error_body] if api in ("anthropic", "google") else [],
        },
    )


async def _bound_waits(request: httpx2.Request) -> None:
    """Google's SDK would wait as long for a connection as for a reply."""
    request.extensions["timeout"] = TIMEOUT.as_dict()


def build_model(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    build = {"anthropic": _anthropic, "google": _google}.get(endpoint.api, _openai)
    return build(endpoint, endpoint.api_key or _NO_KEY, http)


def _anthropic(endpoint: Endpoint, key: str, http: httpx2.AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(
        api_key=key, base_url=endpoint.base_url, http_client=http, max_retries=0
    )
    # Each step repeats the ones before, and Anthropic caches only when asked.
    return AnthropicModel(
        endpoint.model,
        provider=AnthropicProvider(anthropic_client=client),
        settings={"cache": True},
    )


def _google(endpoint: Endpoint, key: str, http: httpx2.AsyncClient) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    provider = GoogleProvider(api_key=key, base_url=endpoint.base_url, http_client=http)
    return GoogleModel(endpoint.model, provider=provider)


def _openai(endpoint: Endpoint, key: str, http: httpx2.AsyncClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    client = AsyncOpenAI(api_key=key, base_url=endpoint.base_url, http_client=http, max_retries=0)
    if (endpoint.provider, endpoint.api) == ("openrouter", "openai-chat"):
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        return OpenRouterModel(endpoint.model, provider=OpenRouterProvider(openai_client=client))
    if (endpoint.provider, endpoint.api) == ("ollama", "openai-chat"):
        from pydantic_ai.models.ollama import OllamaModel
        from pydantic_ai.providers.ollama import OllamaProvider

        return OllamaModel(endpoint.model, provider=OllamaProvider(openai_client=client))
    provider = (
        OpenAIProvider(openai_client=client)
        if endpoint.provider == "openai"
        else OpenAICompatibleProvider(endpoint.provider, openai_client=client)
    )
    kind = OpenAIResponsesModel if endpoint.api == "openai-responses" else OpenAIChatModel
    return kind(endpoint.model, provider=provider)

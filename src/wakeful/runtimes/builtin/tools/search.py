"""Who answers a web search: the model's provider, or the service in [search]."""

import re

from wakeful.config.models import BUILT_IN_PROVIDERS, Endpoint
from wakeful.config.secrets import Secrets
from wakeful.config.settings import Settings
from wakeful.errors import WakefulError

# The models that can search in a request that also has our tools. Gemini can from version 3.
_SEARCHING_MODELS = {
    "anthropic": "",
    "openai": "",
    "openrouter": "",
    "google": r"gemini-(?![12]\.)",
}
_HOSTED = {"brave": "https://api.search.brave.com", "tavily": "https://api.tavily.com"}


def has_own_search(endpoint: Endpoint) -> bool:
    """Going by the provider, since a server that only copies its API has no search behind it."""
    models = _SEARCHING_MODELS.get(endpoint.provider)
    return (
        models is not None
        and endpoint.api == BUILT_IN_PROVIDERS[endpoint.provider].api
        and re.match(models, endpoint.model) is not None
    )


def find_service(settings: Settings, secrets: Secrets) -> dict[str, str | None]:
    """What the tool child needs to reach the configured service. Refuses with the fix."""
    search = settings.search
    if search is None:
        raise WakefulError(
            "search_not_configured",
            "Add a [search] block to config.toml, or take web_search out of --tools.",
        )
    base_url, key_name = search.base_url or _HOSTED.get(search.api), search.key_name
    if base_url is None:
        raise WakefulError(
            "search_not_configured",
            f"Give [search] in config.toml the base_url of your {search.api} server.",
        )
    key = secrets.credential(key_name) if key_name else None
    if key_name and key is None:
        raise WakefulError(
            "credential_missing",
            f"Searching with {search.api} needs an API key. Run `wakeful secret set {key_name}`.",
        )
    if key_name:
        secrets.require_usable_at(key_name, base_url, "Search")
    return {"api": search.api, "base_url": base_url.rstrip("/"), "key": key}

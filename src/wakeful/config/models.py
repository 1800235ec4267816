"""From a name such as anthropic:claude-sonnet-4-5 to the endpoint that serves it."""

from dataclasses import dataclass, field

from wakeful.config.secrets import Secrets
from wakeful.config.settings import Api, Provider, Settings
from wakeful.errors import WakefulError, did_you_mean

BUILT_IN_PROVIDERS = {
    "anthropic": Provider(
        api="anthropic", base_url="https://api.anthropic.com", api_key_env="ANTHROPIC_API_KEY"
    ),
    "openai": Provider(
        api="openai-responses", base_url="https://api.openai.com/v1", api_key_env="OPENAI_API_KEY"
    ),
    "google": Provider(
        api="google",
        base_url="https://generativelanguage.googleapis.com",
        api_key_env="GOOGLE_API_KEY",
    ),
    "openrouter": Provider(
        api="openai-chat", base_url="https://openrouter.ai/api/v1", api_key_env="OPENROUTER_API_KEY"
    ),
    "ollama": Provider(api="openai-chat", base_url="http://127.0.0.1:11434/v1"),
}
SUGGESTED_MODELS = {
    "anthropic": "claude-sonnet-5-6",
    "openai": "gpt-6.2-sol",
    "google": "gemini-3.8-flash",
}


@dataclass(frozen=True)
class Endpoint:
    provider: str
    model: str
    api: Api
    base_url: str
    api_key: str | None = field(repr=False)

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"


def providers(settings: Settings) -> dict[str, Provider]:
    known = dict(BUILT_IN_PROVIDERS)
    for name, given in settings.providers.items():
        base = known.get(name, Provider(api="openai-chat"))
        known[name] = base.model_copy(update=given.model_dump(exclude_none=True))
    return known


def find_endpoint(name: str | None, settings: Settings, secrets: Secrets) -> Endpoint:
    """The endpoint of the named model, or of the default one. Refuses with the fix."""
    name = name or settings.model
    if name is None:
        raise WakefulError(
            "model_not_configured",
            "No model is configured. Run `wakeful init`, or give the task one with --model.",
        )
    provider_name, _, model = name.partition(":")
    known = providers(settings)
    provider = known.get(provider_name)
    if provider is None or provider.api is None or provider.base_url is None:
        raise WakefulError(
            "model_not_configured",
            f"{name} needs a [providers.{provider_name}] block with a base_url in config.toml."
            f"{'' if provider else did_you_mean(provider_name, list(known))}",
        )
    key = secrets.credential(provider.api_key_env) if provider.api_key_env else None
    if provider.api_key_env and key is None:
        raise WakefulError(
            "credential_missing",
            f"{name} needs an API key. Run `wakeful secret set {provider.api_key_env}`.",
        )
    return Endpoint(provider_name, model, provider.api, provider.base_url, key)


def credentials(settings: Settings, secrets: Secrets) -> list[str]:
    """Every key that the host holds for a provider or for search, so that it can be masked."""
    names = {provider.api_key_env for provider in providers(settings).values()}
    names.add(settings.search.key_name if settings.search else None)
    return [key for name in names if name and (key := secrets.credential(name))]

"""The default model, its providers, and the settings that say where messages go."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import StringConstraints
from pydantic.alias_generators import to_camel

from wakeful.config import editing
from wakeful.config.channels import NOWHERE
from wakeful.config.headers import read_header_lines
from wakeful.config.home import Home
from wakeful.config.models import BUILT_IN_PROVIDERS, find_endpoint, providers
from wakeful.config.secrets import Secrets
from wakeful.config.settings import Api, HttpUrl, LiveSettings, PublicUrl
from wakeful.delivery.routes import Routes
from wakeful.domain.types import FilePath, Model, ModelName, Short, argument, option, switch
from wakeful.errors import WakefulError, msg
from wakeful.operations.declare import Call, Nothing, changes_in, operation
from wakeful.runtimes.registry import Runtimes

_TRIAL_FAILS = ("model_not_configured", "credential_missing", "offline", "model_error")
Clearable = Literal["default-deliver", "alert-channel", "public-url", "transcription-model"]
Key = Annotated[str, StringConstraints(strip_whitespace=True)]
ProviderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][\w-]{0,63}$")]


class ProviderView(Model):
    name: str
    api: Api | None
    base_url: str | None
    key_name: str | None
    has_key: bool
    headers: list[str]
    """The names of its extra headers. Their values are never shown."""
    built_in: bool
    configured: bool
    """Whether config.toml has a block for it."""


class SettingsView(Model):
    model: str | None
    transcription_model: str | None
    default_deliver: list[str] | None
    alert_channel: str | None
    public_url: str | None
    providers: list[ProviderView]
    overridden: dict[str, str]
    """For each of these settings that a variable overrides, that variable."""
    file: str


class SettingsReply(Model):
    settings: SettingsView
    warnings: list[str]


class UpdateSettings(Model):
    default_deliver: list[Short] | None = option(
        "Where results go unless a task says, or none.", "CHANNEL", max_length=20
    )
    alert_channel: Short | None = option("Where alerts go.", "CHANNEL")
    public_url: PublicUrl | None = option("The address that other devices reach.", "URL")
    transcription_model: ModelName | None = option("What turns audio into text.", "MODEL")
    clear: list[Clearable] | None = option("Put a setting back to its default.", "SETTING")


class ProviderFields(Model):
    base_url: HttpUrl | None = option("The provider's address.", "URL")
    api: Api | None = option("What it speaks (default: openai-chat).")
    key: Key | None = option(
        "Store the API key in this file; - is standard input.",
        "FILE",
        flag="key-file",
        style="file",
    )
    headers: list[FilePath] | None = option(
        "Send this header. ${NAME} in it is that secret; with no value, it is removed.",
        "'K: V'",
        flag="header",
        max_length=20,
    )


class SetModel(ProviderFields):
    model: ModelName = argument("As provider:model.", "MODEL")
    no_trial: bool = switch("Save it untried.")


class TryModel(Model):
    model: ModelName | None = argument("Default: the default one.", "MODEL", default=None)


class TriedModel(Model):
    model: str
    seconds: float


class NamedProvider(Model):
    name: ProviderName = argument("The provider's name.", "NAME")


class SetProvider(ProviderFields, NamedProvider):
    pass


@dataclass
class SettingsViews:
    """The settings as callers see them, and what a request would change of a provider."""

    home: Home
    settings: LiveSettings
    secrets: Secrets

    def connection(self, name: str, given: ProviderFields) -> editing.Connection:
        """A stored key goes only to its own address, or a caller could read it back."""
        known = next((it for it in self._providers() if it.name == name), None)
        address = None if known and given.base_url == known.base_url else given.base_url
        api = None if known and given.api == known.api else given.api
        if known and address and known.has_key and not given.key:
            raise WakefulError(
                "key_required",
                "The stored key of {name} is not sent to a new address. Give the key again.",
                name=name,
            )
        headers = read_header_lines(given.headers or ())
        for header in known.headers if known and address else ():
            if header.lower() not in map(str.lower, headers):
                raise WakefulError(
                    "key_required",
                    "The stored header {header} is not sent to a new address. Give it again, or "
                    "with no value to remove it.",
                    header=header,
                )
        return editing.Connection(address, api, given.key, headers)

    def _providers(self) -> list[ProviderView]:
        settings = self.settings.get()
        return [
            ProviderView(
                name=name,
                api=it.api,
                base_url=it.base_url,
                key_name=it.api_key_env,
                has_key=bool(it.api_key_env and self.secrets.credential(it.api_key_env)),
                headers=[*(it.headers or ())],
                built_in=name in BUILT_IN_PROVIDERS,
                configured=name in settings.providers,
            )
            for name, it in providers(settings).items()
        ]

    def reply(self, warnings: list[str]) -> SettingsReply:
        variables = {
            to_camel(it): editing.overriding_variable(it) for it in SettingsView.model_fields
        }
        view = SettingsView.of(
            self.settings.get(),
            providers=self._providers(),
            overridden={name: variable for name, variable in variables.items() if variable},
            file=self.home.config,
        )
        return SettingsReply(settings=view, warnings=[*warnings, *self.settings.warnings()])


@operation("settings show", reads=True)
async def show(call: Call, given: Nothing, views: SettingsViews) -> SettingsReply:
    """Show the default model, the providers, and where messages go. No key is shown."""
    return views.reply([])


@operation(
    "settings update",
    "--public-url https://wakeful.example.com --alert-channel phone",
    fails=("channel_not_found", "option_conflict", "config_invalid"),
)
async def update(
    call: Call, given: UpdateSettings, home: Home, routes: Routes, views: SettingsViews
) -> SettingsReply:
    """Change these settings in config.toml, which keeps its comments. No restart is needed."""
    changes = changes_in(given, cleared_as=None)
    if given.default_deliver is not None:
        named = [] if given.default_deliver == [NOWHERE] else given.default_deliver
        changes["default_deliver"] = [routes.channels.find(it).name for it in named]
    if given.alert_channel is not None:
        changes["alert_channel"] = routes.channels.find(given.alert_channel).name
    if not changes:
        raise WakefulError(
            "input_invalid", msg("Nothing to change. Give a flag, or {--clear} SETTING.")
        )
    return views.reply(await asyncio.to_thread(editing.save_settings, home, changes))


@operation(
    "model set",
    "anthropic:claude-sonnet-5-6 --key-file key.txt",
    fails=(*_TRIAL_FAILS, "key_required", "config_invalid"),
    slow=True,
)
async def set_model(
    call: Call, given: SetModel, home: Home, runtimes: Runtimes, views: SettingsViews
) -> SettingsReply:
    """Try a model with one small request, and make it the default if it answers."""
    how = views.connection(given.model.partition(":")[0], given)
    trial = None if given.no_trial else runtimes.builtin
    return views.reply(await editing.adopt_model(home, given.model, how, trial))


@operation("model try", "ollama:qwen3", fails=_TRIAL_FAILS, slow=True)
async def try_model(
    call: Call, given: TryModel, settings: LiveSettings, secrets: Secrets, runtimes: Runtimes
) -> TriedModel:
    """Send a model one small request, and say whether it answered."""
    began = call.now()
    endpoint = find_endpoint(given.model, settings.get(), secrets)
    if problem := await runtimes.builtin.try_model(endpoint):
        raise WakefulError(problem.code, problem.message)
    return TriedModel(model=endpoint.name, seconds=(call.now() - began).total_seconds())


@operation(
    "provider set",
    "local --base-url http://127.0.0.1:8080/v1",
    fails=("key_required", "secret_invalid", "config_invalid"),
)
async def set_provider(
    call: Call, given: SetProvider, home: Home, settings: LiveSettings, views: SettingsViews
) -> SettingsReply:
    """Add a provider, or change its address, API, key or headers."""
    if given.base_url is None and given.name not in providers(settings.get()):
        raise WakefulError(
            "input_invalid", "{name} is new, so it needs a {--base-url}.", name=given.name
        )
    how = views.connection(given.name, given)
    await asyncio.to_thread(editing.save_provider, home, given.name, how)
    return views.reply(editing.overrides({"providers": None}))


@operation(
    "provider delete",
    "local --yes",
    fails=("provider_not_found", "provider_in_use"),
    confirm="Delete the provider {name}?",
)
async def delete_provider(
    call: Call, given: NamedProvider, home: Home, live: LiveSettings, views: SettingsViews
) -> SettingsReply:
    """Remove a provider's block from config.toml. Its key stays among the secrets."""
    settings = live.get()
    if given.name not in settings.providers:
        raise WakefulError(
            "provider_not_found", "config.toml has no [providers.{name}].", name=given.name
        )
    for model in filter(None, [settings.model, settings.transcription_model]):
        if model.partition(":")[0] == given.name and given.name not in BUILT_IN_PROVIDERS:
            raise WakefulError(
                "provider_in_use", "{model} is in use. Choose another model first.", model=model
            )
    await asyncio.to_thread(editing.remove_provider, home, given.name)
    return views.reply(editing.overrides({"providers": None}))

"""Changing config.toml, with the owner's comments and layout kept."""

import asyncio
import os
import re
import threading
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any

from wakeful.config.home import Home, write_private
from wakeful.config.models import Endpoint, find_endpoint, providers
from wakeful.config.secrets import Secrets
from wakeful.config.settings import Settings
from wakeful.config.settings_file import parse_settings, read_config
from wakeful.domain.types import Problem, model_name
from wakeful.errors import WakefulError

Trial = Callable[[Endpoint], Awaitable[Problem | None]]
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Connection:
    """How a provider is reached. What is None stays as it was."""

    base_url: str | None = None
    api: str | None = None
    key: str | None = field(default=None, repr=False)


async def adopt_model(home: Home, model: str, how: Connection, trial: Trial | None) -> list[str]:
    """Make a model the default. One that fails its trial changes nothing. Gives warnings."""
    model = model_name(model)
    provider = model.partition(":")[0]
    endpoint = await asyncio.to_thread(_rehearse, home, provider, how, model)
    if trial and (problem := await trial(endpoint)):
        raise WakefulError(problem.code, f"{problem.message} Nothing was saved.")
    await asyncio.to_thread(save_provider, home, provider, how, model=model)
    return overrides({"model": model})


def save_provider(home: Home, name: str, how: Connection, **settings: object) -> None:
    with _one_at_a_time:
        config, key_name = _with_provider(home, name, how, settings)
        if key_name and how.key:
            Secrets(home).set(key_name, how.key)
        write_private(home.config, config)


def remove_provider(home: Home, name: str) -> None:
    with _one_at_a_time:
        document = _document(home, {})
        document.get("providers", {}).pop(name, None)
        write_private(home.config, _checked(home, document))


def save_settings(home: Home, changes: Mapping[str, object]) -> list[str]:
    """None removes a setting. Gives warnings."""
    with _one_at_a_time:
        write_private(home.config, _checked(home, _document(home, changes)))
    return overrides(changes)


def overriding_variable(setting: str) -> str | None:
    variable = f"WAKEFUL_{setting.upper()}"
    return variable if os.environ.get(variable) else None


def overrides(changes: Mapping[str, object]) -> list[str]:
    return [
        f"{variable} is set, and overrides this."
        for name, value in changes.items()
        if (variable := overriding_variable(name)) and os.environ[variable] != value
    ]


def _rehearse(home: Home, provider: str, how: Connection, model: str) -> Endpoint:
    """With secrets of its own, this reads the config and the key exactly as a host will."""
    config, key_name = _with_provider(home, provider, how, {"model": model})
    with TemporaryDirectory() as folder:
        secrets = Secrets(Home(folder))
        if key_name and (key := how.key or Secrets(home).credential(key_name)):
            secrets.set(key_name, key)
        return find_endpoint(model, parse_settings(config, home.config), secrets)


def _with_provider(
    home: Home, name: str, how: Connection, settings: Mapping[str, object]
) -> tuple[str, str | None]:
    """The new text, and the name of the provider's key."""
    import tomlkit

    known = providers(_settings(home)).get(name)
    block = {"base_url": how.base_url, "api": how.api}
    key_name = known.api_key_env if known else None
    if how.key and key_name is None:
        key_name = block["api_key_env"] = re.sub(r"\W", "_", name.upper()) + "_API_KEY"
    document = _document(home, settings)
    if changes := {key: value for key, value in block.items() if value}:
        blocks = document.setdefault("providers", tomlkit.table(is_super_table=True))
        blocks.setdefault(name, {}).update(changes)
    return _checked(home, document), key_name


def _document(home: Home, changes: Mapping[str, object]) -> Any:
    import tomlkit  # Not at the host's start, which has no memory to spare.

    _settings(home)  # A broken file is refused in the usual words.
    document = tomlkit.parse(read_config(home.config))
    for name, value in changes.items():
        if value is None:
            document.pop(name, None)
        else:
            document[name] = value
    return document


def _checked(home: Home, document: Any) -> str:
    text: str = document.as_string()
    parse_settings(text, home.config)
    return text


def _settings(home: Home) -> Settings:
    return parse_settings(read_config(home.config), home.config)

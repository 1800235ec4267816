"""Trying a model, and only then making it the default."""

import asyncio
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import tomlkit

from wakeful.config.home import Home, write_private
from wakeful.config.models import Endpoint, find_endpoint, providers
from wakeful.config.secrets import Secrets
from wakeful.config.settings import LiveSettings, parse_settings, read_config
from wakeful.domain.types import model_name
from wakeful.errors import WakefulError
from wakeful.processes.scope import Supervisor
from wakeful.runtimes.builtin.runtime import BuiltinRuntime


@dataclass(frozen=True)
class ModelChoice:
    model: str
    base_url: str | None
    api: str | None
    key: str | None = field(repr=False)


def adopt_model(home: Home, choice: ModelChoice, *, trial: bool) -> list[str]:
    """A model that fails its trial changes nothing. Gives warnings."""
    model = model_name(choice.model)
    config, key_name = _edited_config(home, model, choice)
    with TemporaryDirectory() as folder:
        # A rehearsal in a home of its own reads the config and key exactly as a host will.
        draft = Home(folder)
        write_private(draft.config, config)
        key = choice.key or (key_name and Secrets(home).credential(key_name))
        if key_name and key:
            Secrets(draft).set(key_name, key)
        endpoint = find_endpoint(model, parse_settings(config, home.config), Secrets(draft))
        if trial:
            asyncio.run(_try(draft, endpoint))
    if key_name and choice.key:
        Secrets(home).set(key_name, choice.key)
    write_private(home.config, config)
    overridden = os.environ.get("WAKEFUL_MODEL") not in (None, "", model)
    return ["WAKEFUL_MODEL is set, and overrides this."] if overridden else []


def _edited_config(home: Home, model: str, choice: ModelChoice) -> tuple[str, str | None]:
    """The new text, with the owner's comments and layout kept, and the name of the model's key."""
    text = read_config(home.config)
    name = model.partition(":")[0]
    known = providers(parse_settings(text, home.config)).get(name)
    block = {"base_url": choice.base_url, "api": choice.api}
    key_name = known.api_key_env if known else None
    if choice.key and key_name is None:
        key_name = block["api_key_env"] = re.sub(r"\W", "_", name.upper()) + "_API_KEY"
    document = tomlkit.parse(text)
    document["model"] = model
    if changes := {key: value for key, value in block.items() if value}:
        blocks = document.setdefault("providers", tomlkit.table(is_super_table=True))
        blocks.setdefault(name, {}).update(changes)
    return tomlkit.dumps(document), key_name


async def _try(home: Home, endpoint: Endpoint) -> None:
    supervisor = Supervisor(Path(home.path("children")))
    runtime = BuiltinRuntime(LiveSettings(home.config), Secrets(home), supervisor)
    try:
        if problem := await runtime.try_model(endpoint):
            raise WakefulError(problem.code, f"{problem.message} Nothing was saved.")
    finally:
        await runtime.close()
        supervisor.close()

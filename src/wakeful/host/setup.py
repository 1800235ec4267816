"""Choosing the default model when there is no host to try it."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from wakeful.config import editing
from wakeful.config.home import Home
from wakeful.config.secrets import Secrets
from wakeful.config.settings import LiveSettings
from wakeful.processes.scope import Supervisor
from wakeful.runtimes.builtin.runtime import BuiltinRuntime


def adopt_model(home: Home, model: str, how: editing.Connection, *, trial: bool) -> list[str]:
    return asyncio.run(
        _try_and_adopt(home, model, how) if trial else editing.adopt_model(home, model, how, None)
    )


async def _try_and_adopt(home: Home, model: str, how: editing.Connection) -> list[str]:
    with TemporaryDirectory() as folder:  # A running host's children are not this one's to end.
        scratch = Home(folder)
        supervisor = Supervisor(Path(scratch.path("children")))
        runtime = BuiltinRuntime(LiveSettings(scratch.config), Secrets(scratch), supervisor)
        try:
            return await editing.adopt_model(home, model, how, runtime)
        finally:
            await runtime.close()
            supervisor.close()

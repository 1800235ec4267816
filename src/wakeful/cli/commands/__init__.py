"""The commands that are more than one request and its reply. Each loads only when it is used."""

from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace

from wakeful.cli import client
from wakeful.cli.table import Command
from wakeful.client.connection import Data

_OWN = {
    "serve": "hosting.serve",
    "host start": "hosting.start",
    "host restart": "hosting.restart",
    "host stop": "hosting.stop",
    "host logs": "hosting.logs",
    "service install": "service.install",
    "service uninstall": "service.uninstall",
    "service status": "service.status",
    "backup": "storage.backup",
    "restore": "storage.restore",
    "fleet move": "storage.move",
    "status": "health.status",
    "doctor": "health.doctor",
    "init": "init.init",
    "open": "browser.open_link",
    "task draft": "dialogue.draft",
    "task discuss": "dialogue.discuss",
    "apply": "taskfiles.apply",
    "task export": "taskfiles.export",
    "import": "importing.import_file",
    "gate": "gate.gate",
    "task run-now": "following.run",
    "run retry": "following.run",
    "run logs": "following.logs",
    "session start": "following.turn",
    "session send": "following.turn",
    "mcp": "about.mcp",
    "task readme": "about.readme",
    "completion": "about.completion",
    "version": "about.version",
}


class Asked(SimpleNamespace):
    """A command as it was typed."""

    command: Command
    fields: Data
    as_json: bool
    show: Callable[[Data], None]

    def request(self, **changes: object) -> Data:
        return client.request(self.command, self.fields | changes)


def perform(asked: Asked) -> Data:
    if (own := _OWN.get(asked.command.name)) is None:
        return asked.request()
    module, _, function = own.partition(".")
    reply: Data = getattr(import_module(f"{__name__}.{module}"), function)(asked)
    return reply

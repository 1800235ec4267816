"""Having the system keep the host running."""

from wakeful.cli.commands import Asked
from wakeful.cli.terminal import Data
from wakeful.config.home import Home
from wakeful.host import service


def install(asked: Asked) -> Data:
    return service.install(Home(), asked.fields.get("bind"), asked.fields.get("port"))


def uninstall(asked: Asked) -> Data:
    return service.uninstall(Home())


def status(asked: Asked) -> Data:
    return service.status(Home())

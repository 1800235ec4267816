"""Real hosts that share one PostgreSQL database, and one workspace."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.support.host import Host


class Fleet(ExitStack):
    def __init__(self, folder, database_url, config='fleet_takeover = "6s"\n'):
        super().__init__()
        self._folder = folder
        self.database_url = database_url
        self.config = f'database_url = "{database_url}"\n{config}'
        self.workspace = folder / "shared"
        self.workspace.mkdir()
        self.hosts = {}

    def home(self, name, config=""):
        """A host that is not started."""
        host = self.hosts[name] = self.enter_context(
            Host(self._folder / name, self.config + config)
        )
        (host.home / "host-name").write_text(name)
        host.name, host.own_folder, host.workspace = name, host.workspace, self.workspace
        return host

    def start(self, *hosts):
        """All at the same moment."""
        with ThreadPoolExecutor() as pool:
            return list(pool.map(Host.start, hosts))


def states(host):
    return {it["name"]: it["state"] for it in host.call("fleet status")["items"]}

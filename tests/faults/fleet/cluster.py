"""Three hosts and a PostgreSQL server, each on a machine of its own."""

import itertools
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

from tests.support.fleet import states
from tests.support.host import Host, Refused, eventually
from tests.support.postgres import running_postgres

TAKEOVER = 6


class Cluster(Host):
    """It passes for one host, as a load balancer would: each request goes to the next in turn."""

    def __init__(self, folder, network):
        self._network = network
        self.database = network.machine()
        with self.database.inside():
            listening = running_postgres(f"-c listen_addresses={self.database.address}")
            self._postgres = network.enter_context(listening)
        self.database_url = self._postgres.new_database()  # By a socket, which no partition cuts.
        self.workspace = folder / "shared"
        self.workspace.mkdir()
        self.hosts = {name: network.machine().host(folder / name) for name in "abc"}
        for name, host in self.hosts.items():
            (host.home / "host-name").write_text(name)
        self.shunned = set()
        self._turns = itertools.cycle(self.hosts.values())

    def configure(self, config):
        url = self.database_url.partition("?")[0].replace("@", f"@{self.database.address}")
        for host in self.hosts.values():
            host.configure(f'database_url = "{url}"\nfleet_takeover = "{TAKEOVER}s"\n{config}')

    def start(self):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda host: host.start(), self.hosts.values()))
        return self

    def kill(self):
        for host in self.hosts.values():
            host.kill()

    def http(self, *request):
        return next(it for it in self._turns if it not in self.shunned).http(*request)

    def pg_ctl(self, *words):
        with self.database.inside():
            self._postgres.pg_ctl(*words)

    def await_health(self):
        def is_well(host):
            with suppress(Refused, OSError, HTTPException):
                return host.http("GET", "/healthz")[0] == 200 and {*states(host).values()} == {"up"}

        eventually(lambda: all(map(is_well, self.hosts.values())), 60)

    def expose(self, outsider):
        """Put a scripted server on each host's loopback, so that one cut off can still do harm."""

        def pass_on(listener):
            with suppress(OSError):
                while True:
                    outsider._server.process_request(*listener.accept())

        for host in self.hosts.values():
            with host.machine.inside():
                listener = socket.create_server(("127.0.0.1", outsider.port))
            threading.Thread(target=pass_on, args=[listener], daemon=True).start()
            self._network.enter_context(listener)
        return outsider

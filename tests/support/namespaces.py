"""Machines on a private network: Linux network namespaces with no route out. Needs root.

with Network() as network:
    laptop, server = network.machine(), network.machine()
    host = server.host(folder).start()
    with laptop.inside():  # Sockets and processes made here belong to the laptop.
        ...
    server.cut()
"""

import ctypes
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

from tests.support.host import Host

IP = shutil.which("ip", path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
_CLONE_NEWNET = 0x40000000


def _ip(words):
    done = subprocess.run([IP, *words.split()], capture_output=True, text=True)
    assert done.returncode == 0, f"ip {words}: {done.stderr}"


def _enter(namespace):
    # os.setns comes with Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


class Network(ExitStack):
    """A switch, in a namespace of its own. Closing it stops its hosts and removes everything."""

    def __init__(self):
        super().__init__()
        self.name, self._last = f"wakeful-{secrets.token_hex(4)}", 0

    def __enter__(self):
        self._add_namespace(self.name)
        try:
            _ip(f"-n {self.name} link add switch up type bridge")
        except BaseException:
            self.close()
            raise
        return self

    def machine(self):
        address = self.new_address()
        machine = Machine(self, f"{self.name}-{self._last}", f"port{self._last}", address)
        self._add_namespace(machine.name)
        _ip(f"-n {self.name} link add {machine.port} up type veth peer eth0 netns {machine.name}")
        _ip(f"-n {machine.name} address add {address}/24 dev eth0")
        _ip(f"-n {machine.name} link set eth0 up")
        _ip(f"-n {machine.name} link set lo up")
        machine.heal()
        return machine

    def new_address(self):
        self._last += 1
        return f"10.77.0.{self._last}"

    def _add_namespace(self, name):
        _ip(f"netns add {name}")
        self.callback(_ip, f"netns delete {name}")


class Machine:
    def __init__(self, network, name, port, address):
        self.network, self.name, self.port, self.address = network, name, port, address

    @contextmanager
    def inside(self):
        """Move this thread here. The sockets, threads and processes that it makes stay here."""
        with open("/proc/thread-self/ns/net") as before, open(f"/run/netns/{self.name}") as here:
            _enter(here)
            try:
                yield self
            finally:
                _enter(before)

    def run(self, *command, **how):
        with self.inside():
            return subprocess.run(command, capture_output=True, text=True, **how)

    def host(self, folder, config=""):
        """Not yet started. It is stopped with the network."""
        return self.network.enter_context(_HostOn(self, folder, config))

    def add_address(self, address):
        _ip(f"-n {self.name} address add {address} dev eth0")

    def cut(self):
        """Its packets vanish, both ways, and neither end is told."""
        _ip(f"-n {self.network.name} link set {self.port} nomaster")

    def heal(self):
        _ip(f"-n {self.network.name} link set {self.port} master switch")

    def move(self):
        """Take another address, as after a new DHCP lease."""
        _ip(f"-n {self.name} address delete {self.address}/24 dev eth0")
        self.address = self.network.new_address()
        _ip(f"-n {self.name} address add {self.address}/24 dev eth0")


class _HostOn(Host):
    """Its API is on its machine's loopback, so a test reaches it even while it is cut off."""

    def __init__(self, machine, folder, config):
        super().__init__(folder, config)
        self.machine = machine

    def start(self, *words, **how):
        with self.machine.inside():
            return super().start(*words, **how)

    def cli(self, *words, **how):
        with self.machine.inside():
            return super().cli(*words, **how)

    def http(self, *words, **how):
        with self.machine.inside():
            return super().http(*words, **how)

"""A proxy in the test's process. Every name leads to a server of the test's, on loopback."""

import asyncio
import os
import socket
import ssl
from contextlib import AsyncExitStack, suppress
from ipaddress import ip_network

import pytest
import trustme

from wakeful.sandbox.network import reach as reach_module
from wakeful.sandbox.network.proxy import Proxy
from wakeful.sandbox.network.reach import Reach


class Net:
    def __init__(self, folder, monkeypatch, stack):
        self.folder, self._monkeypatch, self._stack = folder, monkeypatch, stack
        self.names, self.lookups, self.connections = {}, [], []
        self.authority = trustme.CA()
        self.authority.cert_pem.write_to_path(roots := str(folder / "roots.pem"))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("SSL_CERT_FILE", roots)
        monkeypatch.delenv("SSL_CERT_DIR", raising=False)
        monkeypatch.setattr(socket, "getaddrinfo", self._look_up)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "SSL_CERT_FILE": roots}
        self._tasks = set()

    def public(self, *names):
        """They resolve to 127.0.0.1, which then passes for a VPN's stand-in for a public name."""
        self._monkeypatch.setattr(reach_module, "_STAND_INS", [ip_network("127.0.0.1")])
        self.names |= {name: ["127.0.0.1"] for name in names}

    def tls(self, *names):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.authority.issue_cert(*names).configure_cert(context)
        return context

    async def server(self, handle, tls=None):
        async def serve(reader, writer):
            self._tasks.add(asyncio.current_task())
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await handle(reader, writer)
            writer.close()

        server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
        self._stack.callback(server.close)
        return server.sockets[0].getsockname()[1]

    async def start(self, *granted, secrets=(), **reach):
        def note(*connection):
            self.connections.append(connection)

        self.proxy = Proxy(Reach(granted, **reach), secrets, str(self.folder), note)
        self.port = self.listen(self.proxy.serve)
        self.env |= await self.proxy.variables(self.port, self.env)

    def listen(self, take):
        listener = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setblocking(False)

        async def accept():
            while True:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
                self._tasks.add(asyncio.create_task(take(client)))

        self._tasks.add(asyncio.create_task(accept()))
        return listener.getsockname()[1]

    async def open(self, first=b"", port=None):
        reader, writer = await asyncio.open_connection("127.0.0.1", port or self.port)
        self._stack.callback(writer.close)
        writer.write(first)
        return reader, writer

    async def tunnel(self, host):
        reader, writer = await self.open(f"CONNECT {host} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        return reader, writer

    async def ask(self, request, port=None):
        reader, writer = await self.open(request.encode(), port)
        writer.write_eof()
        return (await reader.read()).decode()

    async def run(self, command, **env):
        """A shell command's output, with its exit status if it failed."""
        child = await asyncio.create_subprocess_shell(
            command,
            cwd=self.folder,
            env=self.env | env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output = (await child.communicate())[0].decode(errors="replace")
        return output + (f"[exit {child.returncode}]" if child.returncode else "")

    async def close(self):
        for task in self._tasks:
            task.cancel()
        ends = await asyncio.gather(*self._tasks, return_exceptions=True)
        assert not [it for it in ends if isinstance(it, Exception)]

    def _look_up(self, name, *_, **__):
        self.lookups.append(name)
        if name not in self.names:
            raise socket.gaierror
        return [(0, 0, 0, "", (address, 0)) for address in self.names[name]]


@pytest.fixture
async def net(tmp_path, monkeypatch):
    async with AsyncExitStack() as stack:
        net = Net(tmp_path, monkeypatch, stack)
        yield net
        await net.close()

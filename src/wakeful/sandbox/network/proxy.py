"""One run's proxy: the only way out of its sandbox."""

import socket
from collections.abc import Callable, Sequence

from wakeful.sandbox.network.bound import BoundSecret
from wakeful.sandbox.network.reach import Reach


class Proxy:
    def __init__(
        self,
        reach: Reach,
        secrets: Sequence[BoundSecret],
        folder: str,
        on_connection: Callable[[str, bool], None],
    ) -> None:
        """`folder` is one that commands can read and not write, for the certificates."""
        self.reach = reach

    async def variables(self, port: int) -> dict[str, str]:
        """What points a command's tools at this proxy, which listens on 127.0.0.1 at `port`."""
        return {}

    def admits(self, address: str, port: int) -> bool:
        """Whether a command may connect straight to this address. A refusal is recorded."""
        return self.reach.permits(address, port, address)

    async def serve(self, client: socket.socket) -> None:
        """Take over a connection to the proxy's port, until it ends or this is cancelled."""
        client.close()

    async def relay(self, client: socket.socket, address: str, port: int) -> None:
        """The same for a connection that was made straight to an address that it admits."""
        client.close()

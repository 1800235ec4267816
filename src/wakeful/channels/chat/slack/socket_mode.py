"""One Socket Mode connection, whose envelopes go to a queue on the event loop.

It uses the SDK's `Connection`, and not its `SocketModeClient`, which reconnects behind our back,
hides a revoked token, and hands envelopes to a pool of threads in no order.
"""

import asyncio
import json
import logging
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from slack_sdk.errors import SlackClientError
from slack_sdk.socket_mode.builtin.connection import Connection, ConnectionState

from wakeful.channels.chat.protocol import cannot_listen
from wakeful.channels.chat.slack.web import Json, Web
from wakeful.channels.protocol import TIME_LIMIT
from wakeful.channels.sending import trusted_authorities
from wakeful.errors import WakefulError

_BUFFER = 2**16  # The SDK recurses once for each buffer of a message.
# The SDK logs addresses, with their tickets and a proxy's password. Its errors reach us anyway.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


class Socket:
    def __init__(self, web: Web, envelopes: asyncio.Queue[Json]) -> None:
        self._web, self._envelopes = web, envelopes
        self._loop = asyncio.get_running_loop()
        self._state = ConnectionState()  # type: ignore[no-untyped-call]
        self._is_greeted = asyncio.Event()
        self._error = ""
        self._connection: Connection | None = None
        self._pong: float | None = None

    async def open(self) -> None:
        url = await self._web.socket_url()
        parts = urlsplit(url)
        is_encrypted = parts.scheme == "wss" and parts.port in (None, 443)  # The SDK's own rule.
        if not is_encrypted and self._web.address.server.scheme == "https":
            raise cannot_listen("The server's socket is not wss:// on port 443.", lasting=True)
        is_direct = not is_encrypted or proxy_bypass(parts.hostname or "")
        self._connection = Connection(
            url,
            _SILENT,
            proxy=None if is_direct else getproxies().get("https"),
            receive_buffer_size=_BUFFER,
            on_message_listener=lambda text: self._on_loop(json.loads(text)),
            on_error_listener=self._note,
            ssl_context=trusted_authorities(),
        )
        threading.Thread(target=self._run, args=[self._connection], daemon=True).start()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_greeted.wait(), TIME_LIMIT)
        if not (self._is_greeted.is_set() and self._connection.is_active()):
            raise self.lost()

    def send(self, answer: Json) -> None:
        assert self._connection
        try:
            self._connection.send(json.dumps(answer))
        except SlackClientError:
            raise self.lost() from None

    def ping(self) -> bool:
        """Gives whether Slack has answered a ping since the last call."""
        assert self._connection
        before, self._pong = self._pong, self._connection.last_ping_pong_time
        try:
            # The SDK counts a pong only in this form. Its `check_state` would hide a failure.
            self._connection.ping(f"{self._connection.session_id}:{time.time()}")
        except OSError as error:
            self._note(error)
            raise self.lost() from None
        return self._pong != before

    def close(self) -> None:
        self._state.terminated = True
        if self._connection and (open_socket := self._connection.sock):
            with suppress(OSError):  # It wakes the thread, whose read would hold up a close.
                socket.socket.shutdown(open_socket, socket.SHUT_RDWR)

    def lost(self) -> WakefulError:
        why = f" ({self._error})" if self._error else ""
        return cannot_listen(f"There is no connection to Slack's socket{why}. Check the network.")

    def _run(self, connection: Connection) -> None:
        try:
            connection.connect()
            connection.run_until_completion(self._state)
        finally:
            connection.close()
            self._on_loop({"type": "closed"})

    def _on_loop(self, envelope: Json) -> None:
        with suppress(RuntimeError):  # The loop has ended.
            self._loop.call_soon_threadsafe(self._take, envelope)

    def _take(self, envelope: Json) -> None:
        self._is_greeted.set()
        self._envelopes.put_nowait(envelope | {"socket": self})

    def _note(self, error: Exception) -> None:
        # Only the system's words: the SDK's own can hold a proxy's password.
        self._error = (isinstance(error, OSError) and error.strerror) or type(error).__name__

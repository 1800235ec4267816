"""A host's side of its pairings: the roster, and a port that is open only while it is needed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from wakeful.config.home import write_private
from wakeful.devices.dial import Callee, dial, unpaired
from wakeful.devices.listener import Listener, bound
from wakeful.devices.roster import Device, Roster
from wakeful.devices.wire import Connection, Data, DeviceKey, Request, pin_of
from wakeful.domain.run import Outcome, RunStatus
from wakeful.engine.clock import Clock
from wakeful.engine.commands import Commands
from wakeful.errors import WakefulError

log = logging.getLogger(__name__)
T = TypeVar("T")

BRIEF_SECONDS = 1.25
"""How long a list waits for a device, which leaves the whole command under 2 s."""
HELLO, OPEN_AGENTS, AWAIT_TURN = "hello", "agent list", "turn"
"""The calls that are answered without performing an operation."""
_REVOKED = Outcome.of(
    RunStatus.CANCELLED, "access_ended", "The device that sent it may no longer use this agent."
)

Handler = Callable[["Endpoint", Connection, Request], Awaitable[Data]]


class Endpoint:
    def __init__(
        self, folder: Path, name: str, clock: Clock, commands: Commands, handler: Handler
    ) -> None:
        """It reads files, and may make a key, so call it in a thread."""
        folder.mkdir(mode=0o700, exist_ok=True)
        self.name, self.now, self._commands = name, clock.now, commands
        self._handler, self._path = handler, folder / "roster.json"
        self.roster = Roster.load(self._path)
        self.key = DeviceKey(str(folder / "key.pem"))
        self.server_context = self.key.server_context(it.certificate for it in self.roster.paired)
        self.changed = asyncio.Event()
        """Set, and replaced, each time that the roster changes."""
        self.trouble: WakefulError | None = None
        """Why nothing listens, though something should."""
        self._lock = asyncio.Lock()
        self._listener: Listener | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._background: set[asyncio.Task[Any]] = set()

    async def start(self) -> None:
        await self.refresh_listener()
        if self.trouble:
            log.warning("%s", self.trouble.message)
        self._announce_address()
        await self._cancel_revoked_turns()  # The last host may have died before it could.

    async def close(self) -> None:
        for task in (*self._background, *(self._listener.calls if self._listener else ())):
            task.cancel()
        if self._expiry:
            self._expiry.cancel()
        await self._stop_listening()

    @property
    def port(self) -> int | None:
        return self._listener.port if self._listener else None

    async def answer(self, connection: Connection, request: Request) -> Data:
        return await self._handler(self, connection, request)

    async def ask(
        self, device: Device, call: str, fields: Data, *, changes: bool = False, waits: bool = False
    ) -> Data:
        if device.left_at:
            raise unpaired(device.name)
        own = self.key
        callee = Callee(
            device.name, pin_of(device.certificate), device.addresses, own.client_context, own.pin
        )
        request = Request(call=call, fields=fields, port=self.port)
        return (await dial(callee, request, changes=changes, waits=waits)).data

    async def ask_briefly(self, device: Device, call: str) -> Data | WakefulError:
        """Call with a short timeout. An error is returned, not raised."""
        try:
            async with asyncio.timeout(BRIEF_SECONDS):
                return await self.ask(device, call, {})
        except TimeoutError:
            return WakefulError(
                "device_offline", "{name} is offline, or slow to answer.", name=device.name
            )
        except WakefulError as error:
            return error

    def shielded(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """Run work that must finish even if the caller hangs up."""
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)
        return asyncio.shield(task)

    @asynccontextmanager
    async def editing(self) -> AsyncIterator[Roster]:
        """Yields a copy of the roster, which is stored and used unless the block raises."""
        async with self._lock:
            old = self.roster
            try:
                yield (edited := old.model_copy(deep=True))
                if edited != old:
                    await asyncio.to_thread(self._store, edited)
                    self.roster = edited
                    self.changed.set()
                    self.changed = asyncio.Event()
            finally:
                await self._listen_if_needed()
            await self._cancel_revoked_turns()
            if edited.port != old.port:
                self._announce_address()

    async def refresh_listener(self) -> None:
        async with self._lock:
            await self._listen_if_needed()

    async def listen_at(self, edited: Roster, bind: str | None, port: int | None) -> int:
        """Listen, and give the port. What is not given stays, since paired devices know it."""
        edited.bind, wanted = bind or edited.bind, edited.port if port is None else port
        if (edited.bind, wanted) != (self.roster.bind, self.port):
            await self._stop_listening()
        self._listener = self._listener or Listener(bound(edited.bind, wanted), self)
        edited.port = self._listener.port
        return edited.port

    def _store(self, roster: Roster) -> None:
        write_private(str(self._path), roster.model_dump_json(indent=1))
        self.server_context = self.key.server_context(it.certificate for it in roster.paired)

    def _announce_address(self) -> None:
        """Call each device, which notes where a call comes from and so finds a moved host."""
        for device in self.roster.paired:
            self.shielded(self.ask_briefly(device, HELLO))

    async def _cancel_revoked_turns(self) -> None:
        roster = self.roster
        revoked = [it for it in roster.turns if it.agent_id not in roster.open_to(it.device_id)]
        await self._commands.end_runs([it.run_id for it in revoked], _REVOKED)

    async def _listen_if_needed(self) -> None:
        roster, now = self.roster, self.now()
        ends = [it.expires_at for it in roster.invited if it.is_open(now)]
        self.trouble = None
        if self._expiry:
            self._expiry.cancel()
        if not (roster.paired or ends) or self.port not in (None, roster.port):
            await self._stop_listening()
        if ends and not roster.paired:
            self._expiry = asyncio.get_running_loop().call_later(
                (max(ends) - now).total_seconds(), lambda: self.shielded(self.refresh_listener())
            )
        if (roster.paired or ends) and self._listener is None:
            try:
                self._listener = Listener(bound(roster.bind, roster.port), self)
            except WakefulError as error:
                self.trouble = error

    async def _stop_listening(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            await listener.close()

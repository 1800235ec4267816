"""A host's side of its pairings: the roster, and a port that is open only while it is needed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from wakeful.config.home import write_private
from wakeful.devices.dial import Callee, dial, unpaired
from wakeful.devices.identity import Identity, pin_of
from wakeful.devices.listener import Listener, bound
from wakeful.devices.roster import Device, Roster
from wakeful.devices.wire import Data, Line, Request
from wakeful.domain.run import Outcome, RunStatus
from wakeful.engine.engine import Engine
from wakeful.errors import WakefulError

log = logging.getLogger(__name__)
T = TypeVar("T")

GLANCE_SECONDS = 1.25
"""How long a list waits for a device, which leaves the whole command under 2 s."""
HELLO = "hello"
_REVOKED = Outcome.of(
    RunStatus.CANCELLED, "access_ended", "The device that sent it may no longer use this agent."
)

Door = Callable[["Station", Line, Request], Awaitable[Data]]


class Station:
    def __init__(self, engine: Engine, folder: Path, door: Door) -> None:
        """It reads files, and may make a key, so call it in a thread."""
        folder.mkdir(mode=0o700, exist_ok=True)
        self.engine, self._door, self._path = engine, door, folder / "roster.json"
        self.roster = Roster.load(self._path)
        self.identity = Identity(str(folder / "key.pem"))
        self.answering = self.identity.answering(it.certificate for it in self.roster.paired)
        self.changed = asyncio.Event()
        """Set, and replaced, each time that the roster changes."""
        self.trouble: WakefulError | None = None
        """Why nothing listens, though something should."""
        self._lock = asyncio.Lock()
        self._listener: Listener | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._chores: set[asyncio.Task[Any]] = set()

    async def start(self) -> None:
        await self.tend()
        if self.trouble:
            log.warning("%s", self.trouble.message)
        self._say_where()
        await self._cancel_revoked_turns()  # The last host may have died before it could.

    async def close(self) -> None:
        for chore in (*self._chores, *(self._listener.calls if self._listener else ())):
            chore.cancel()
        if self._expiry:
            self._expiry.cancel()
        await self._stop_listening()

    @property
    def port(self) -> int | None:
        return self._listener.port if self._listener else None

    async def answer(self, line: Line, request: Request) -> Data:
        return await self._door(self, line, request)

    async def ask(
        self, device: Device, call: str, fields: Data, *, changes: bool = False, waits: bool = False
    ) -> Data:
        if device.left_at:
            raise unpaired(device.name)
        own = self.identity
        callee = Callee(
            device.name, pin_of(device.certificate), device.addresses, own.calling, own.pin
        )
        request = Request(call=call, fields=fields, port=self.port)
        return (await dial(callee, request, changes=changes, waits=waits)).data

    async def glance(self, device: Device, call: str) -> Data | WakefulError:
        """A call that nobody should wait long for."""
        try:
            async with asyncio.timeout(GLANCE_SECONDS):
                return await self.ask(device, call, {})
        except TimeoutError:
            return WakefulError(
                "device_offline", "{name} is offline, or slow to answer.", name=device.name
            )
        except WakefulError as error:
            return error

    def to_the_end(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """Work that a caller who hangs up must not leave half done."""
        self._chores.add(chore := asyncio.create_task(work))
        chore.add_done_callback(self._chores.discard)
        return asyncio.shield(chore)

    @asynccontextmanager
    async def editing(self) -> AsyncIterator[Roster]:
        """A draft of the roster. It is on disk and in force at the end, or dropped at an error."""
        async with self._lock:
            old = self.roster
            try:
                yield (draft := old.model_copy(deep=True))
                if draft != old:
                    await asyncio.to_thread(self._store, draft)
                    self.roster = draft
                    self.changed.set()
                    self.changed = asyncio.Event()
            finally:
                await self._listen_if_needed()
            await self._cancel_revoked_turns()
            if draft.port != old.port:
                self._say_where()

    async def tend(self) -> None:
        async with self._lock:
            await self._listen_if_needed()

    async def listen_at(self, draft: Roster, bind: str | None, port: int | None) -> int:
        """What is not given stays as it was, since paired devices have noted it."""
        draft.bind, wanted = bind or draft.bind, draft.port if port is None else port
        if (draft.bind, wanted) != (self.roster.bind, self.port):
            await self._stop_listening()
        self._listener = self._listener or Listener(bound(draft.bind, wanted), self)
        draft.port = self._listener.port
        return draft.port

    def _store(self, roster: Roster) -> None:
        write_private(str(self._path), roster.model_dump_json(indent=1))
        self.answering = self.identity.answering(it.certificate for it in roster.paired)

    def _say_where(self) -> None:
        """A device notes where each call comes from, and so finds a host that has moved."""
        for device in self.roster.paired:
            self.to_the_end(self.glance(device, HELLO))

    async def _cancel_revoked_turns(self) -> None:
        roster = self.roster
        revoked = [it for it in roster.turns if it.agent_id not in roster.open_to(it.device_id)]
        await self.engine.end_runs([it.run_id for it in revoked], _REVOKED)

    async def _listen_if_needed(self) -> None:
        roster, now = self.roster, self.engine.clock.now()
        ends = [it.expires_at for it in roster.invited if it.is_open(now)]
        self.trouble = None
        if self._expiry:
            self._expiry.cancel()
        if not (roster.paired or ends) or self.port not in (None, roster.port):
            await self._stop_listening()
        if ends and not roster.paired:
            self._expiry = asyncio.get_running_loop().call_later(
                (max(ends) - now).total_seconds(), lambda: self.to_the_end(self.tend())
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

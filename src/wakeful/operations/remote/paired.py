"""What every host loads for paired devices. The listener and its TLS load on first use."""

import asyncio
import logging
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from wakeful.config.home import Home
from wakeful.domain.types import Model
from wakeful.errors import WakefulError, msg
from wakeful.ledger.ledger import Ledger
from wakeful.operations.declare import Call, Operation

if TYPE_CHECKING:
    from wakeful.devices.endpoint import Endpoint

log = logging.getLogger(__name__)

FAILS = ("devices_unsupported", "devices_damaged")
REMOTE_FAILS = ("device_offline", "device_unpaired", "device_certificate_changed")
REMOTE_ID = re.compile(r"((?:agent|ses|run)_[0-9a-f]{12})@(dev_[0-9a-f]{16})")
"""An id on a device, and the device's own. To callers the whole is opaque."""
RELAYED = {
    "agent show": "id",
    **dict.fromkeys(("session list", "session start"), "agent"),
    **dict.fromkeys(("session send", "session get", "session state"), "id"),
    "run logs": "id",  # By which a command line follows a turn.
}
"""The operations that can be relayed to a device, each with the field that holds the remote id."""
_MAY_NAME_ONE = ["id", "agent", "session", "workspace"]


class PairedDevices:
    """Holds this host's endpoint for devices, which is loaded and started on first use."""

    def __init__(self, home: Home, ledger: Ledger, make_endpoint: Callable[[], "Endpoint"]) -> None:
        self._folder, self._make_endpoint = home.path("devices"), make_endpoint
        self._is_on_postgresql = ledger.where != home.database
        self._endpoint: Endpoint | None = None
        self._starting = asyncio.Lock()

    @property
    def is_set_up(self) -> bool:
        """Whether this host has ever paired, invited or opened an agent."""
        return not self._is_on_postgresql and os.path.isdir(self._folder)

    def is_open(self, agent_id: str) -> bool:
        return self._endpoint is not None and agent_id in self._endpoint.roster.openings

    async def any_paired(self) -> bool:
        """For a host that is set up. True also if its roster cannot be read."""
        try:
            return bool((await self.endpoint()).roster.paired)
        except WakefulError:
            return True

    async def endpoint(self) -> "Endpoint":
        if self._is_on_postgresql:
            raise WakefulError(
                "devices_unsupported",
                "A host on PostgreSQL does not pair. A pairing is kept in one host's home, so the "
                "others could neither see it nor end it. Use `wakeful token create --scope "
                "sessions --agent ID` instead, which works on every host.",
            )
        async with self._starting:
            if self._endpoint is None:
                self._endpoint = await asyncio.to_thread(self._make_endpoint)
                await self._endpoint.start()
        return self._endpoint

    async def existing_endpoint(self) -> "Endpoint":
        """Like `endpoint`, but refuses rather than make a key for a host that has none."""
        if not os.path.isdir(self._folder):
            message = msg("This host has not paired with any device. See `wakeful device invite`.")
            raise WakefulError("device_not_found", message)
        return await self.endpoint()

    @asynccontextmanager
    async def resumed(self) -> AsyncIterator[None]:
        """Answer devices for the life of a host. Trouble with them must not stop its tasks."""
        try:
            if os.path.isdir(self._folder):
                await self.endpoint()
        except (WakefulError, OSError) as error:
            log.warning("Paired devices cannot reach this host. %s", error)
        try:
            yield
        finally:
            endpoint, self._endpoint = self._endpoint, None
            if endpoint:
                await endpoint.close()


def may_reach(call: Call) -> bool:
    """Only the owner or an admin may call a device, which trusts this host as a whole."""
    return call.run is None and not call.is_limited


def names_remote(operation: Operation, fields: Model) -> bool:
    """Whether the input has the id of something on a device."""
    keys = [RELAYED[operation.name]] if operation.name in RELAYED else _MAY_NAME_ONE
    named = (getattr(fields, key, None) for key in keys)
    return any(isinstance(it, str) and REMOTE_ID.fullmatch(it) for it in named)


def require_relayable(call: Call, operation: Operation) -> None:
    if not may_reach(call):
        raise WakefulError(
            "forbidden",
            "That is on a paired device, which only the owner or an admin may reach.{fix}",
            fix=msg(" A token needs the scope `admin`.") if call.is_limited else "",
        )
    if operation.name not in RELAYED:
        raise WakefulError(
            "remote_unsupported",
            "That is on a paired device, where only `agent show` and `session list`, `start`, "
            "`send`, `get` and `state` reach. Use `{name}` on the device itself.",
            name=operation.name,
        )

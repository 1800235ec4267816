"""The way to paired devices. A host that has never paired loads this, and nothing behind it."""

import asyncio
import logging
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeful.domain.types import Model
from wakeful.engine.engine import Engine
from wakeful.errors import WakefulError, msg
from wakeful.operations.declare import Call, Operation

if TYPE_CHECKING:
    from wakeful.devices.station import Station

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
"""All that a device is asked or answers, with the field that says what it is about."""
_MAY_NAME_ONE = ["id", "agent", "session", "workspace"]

_stations: "dict[Engine, Station]" = {}
_opening = asyncio.Lock()


def has_station(engine: Engine) -> bool:
    return not _is_shared(engine) and os.path.isdir(_folder(engine))


async def has_devices(engine: Engine) -> bool:
    """For a host that has a station. One that cannot be read may have some."""
    try:
        return bool((await station_of(engine)).roster.paired)
    except WakefulError:
        return True


def is_open(engine: Engine, agent_id: str) -> bool:
    return engine in _stations and agent_id in _stations[engine].roster.openings


def may_reach(call: Call) -> bool:
    """A device trusts this host as a whole, so only those who rule the host may speak for it."""
    return call.run is None and not call.is_limited


async def station_of(engine: Engine) -> "Station":
    if _is_shared(engine):
        raise WakefulError(
            "devices_unsupported",
            "A host on PostgreSQL does not pair. A pairing is kept in one host's home, so the "
            "others could neither see it nor end it. Use `wakeful token create --scope sessions "
            "--agent ID` instead, which works on every host.",
        )
    async with _opening:
        if engine not in _stations:
            _stations[engine] = await asyncio.to_thread(_new_station, engine)
            await _stations[engine].start()
    return _stations[engine]


async def existing_station(engine: Engine) -> "Station":
    """For a call that names a device, which is no reason to make a key."""
    if not os.path.isdir(_folder(engine)):
        message = msg("This host has not paired with any device. See `wakeful device invite`.")
        raise WakefulError("device_not_found", message)
    return await station_of(engine)


@asynccontextmanager
async def resumed(engine: Engine) -> AsyncIterator[None]:
    """For the life of a host. Trouble with its devices must not keep its tasks from running."""
    try:
        if os.path.isdir(_folder(engine)):
            await station_of(engine)
    except (WakefulError, OSError) as error:
        log.warning("Paired devices cannot reach this host. %s", error)
    try:
        yield
    finally:
        if station := _stations.pop(engine, None):
            await station.close()


def names_remote(operation: Operation, fields: Model) -> bool:
    keys = [RELAYED[operation.name]] if operation.name in RELAYED else _MAY_NAME_ONE
    named = (getattr(fields, key, None) for key in keys)
    return any(isinstance(it, str) and REMOTE_ID.fullmatch(it) for it in named)


def relay_for(
    call: Call, operation: Operation, key: str | None
) -> Callable[[Call, Any], Awaitable[Model]]:
    """The handler that has a device perform the operation."""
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
    from wakeful.operations.devices.remote.calling import relay

    return partial(relay, operation, key)


def _new_station(engine: Engine) -> "Station":
    from wakeful.devices.station import Station
    from wakeful.operations.devices.remote.answering import answer

    return Station(engine, _folder(engine), answer)


def _folder(engine: Engine) -> Path:
    return Path(engine.parts.home.path("devices"))


def _is_shared(engine: Engine) -> bool:
    return engine.ledger.where != engine.parts.home.database

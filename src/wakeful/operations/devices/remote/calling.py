"""Having a paired device perform an operation, and listing its agents among this host's."""

import asyncio
import zlib
from typing import Any

from wakeful.devices.roster import Device
from wakeful.devices.station import Station
from wakeful.domain.compose import clean_text
from wakeful.domain.types import Model
from wakeful.errors import WakefulError
from wakeful.operations.agents.talking import Saying, TurnReply
from wakeful.operations.agents.workspaces import AgentList, AgentView, ListAgents, agent_view
from wakeful.operations.declare import Call, Operation, cursor_text
from wakeful.operations.devices.paired import RELAYED, REMOTE_ID, existing_station, station_of
from wakeful.operations.devices.remote.answering import AWAIT_TURN, OPEN_AGENTS
from wakeful.operations.devices.remote.replies import adopt

_LINK_LOST = ("device_offline", "device_failed", "device_certificate_changed")


async def relay(operation: Operation, key: str | None, call: Call, given: Any) -> Model:
    about = RELAYED[operation.name]
    named = REMOTE_ID.fullmatch(getattr(given, about))
    assert named is not None
    station = await existing_station(call.engine)
    device = station.roster.find(named[2])
    # The caller's folder and PATH mean nothing there.
    fields = given.model_dump(mode="json", exclude={"origin", "wait"}, exclude_defaults=True)
    fields[about] = named[1]
    if not isinstance(given, Saying):
        if getattr(given, "follow", False):
            return await _follow(station, device, operation.name, fields, operation.output)
        data = await station.ask(device, operation.name, fields)
        return adopt(device, operation.output, data)
    fields["prompt"] = call.engine.parts.mask(clean_text("prompt", given.prompt))
    fields["idempotencyKey"] = given.idempotency_key or (key and key[:200])
    data = await station.ask(device, operation.name, fields, changes=True)
    sent = adopt(device, TurnReply, data, changes=True)
    if not given.wait:
        return sent
    # A second call, so that a link which fails now still leaves the caller the session's id.
    try:
        return await _follow(station, device, AWAIT_TURN, {"id": data["run"]["id"]}, TurnReply)
    except WakefulError as error:
        error.data = sent.model_dump(mode="json")
        raise


async def _follow(
    station: Station, device: Device, name: str, fields: dict[str, Any], kind: type[Model]
) -> Model:
    try:
        return adopt(device, kind, await station.ask(device, name, fields, waits=True))
    except WakefulError as error:
        if error.code not in _LINK_LOST:
            raise
    raise WakefulError(
        "device_unconfirmed",
        "{name} has the message, but the link was lost before the answer came. Do not send it "
        "again. Read the answer with `wakeful session get` when the device is back.",
        name=device.name,
    )


async def merged_agents(call: Call, given: ListAgents) -> AgentList | None:
    """None if there is no device to ask."""
    try:
        station = await station_of(call.engine)
        theirs = await asyncio.gather(*(_agents_of(station, it) for it in station.roster.paired))
    except WakefulError as damage:
        theirs = [damage]
    if not theirs:
        return None
    own = await call.engine.ledger.read(
        lambda tx: [agent_view(call, it) for it in tx.agents.all() if not it.archived_at]
    )
    missing = [it.message for it in theirs if isinstance(it, WakefulError)]
    heard = [it for it in theirs if isinstance(it, list)]
    every = sorted((it for some in (own, *heard) for it in some), key=_place, reverse=True)
    rest = [it for it in every if given.cursor is None or _place(it) < given.cursor]
    page = rest[: given.limit]
    return AgentList(
        items=page,
        next_cursor=cursor_text(_place(page[-1])) if len(rest) > len(page) else None,
        network_status="online" if not missing else "partial" if heard else "offline",
        complete=not missing,
        warnings=[f"Some agents may be missing. {why}" for why in missing],
    )


async def _agents_of(station: Station, device: Device) -> list[AgentView] | WakefulError:
    data = await station.glance(device, OPEN_AGENTS)
    try:
        return data if isinstance(data, WakefulError) else adopt(device, AgentList, data).items
    except WakefulError as error:
        return error


def _place(agent: AgentView) -> int:
    """Its age and a tie-break, as a cursor that holds while devices come and go between pages."""
    milliseconds = round(agent.created_at.timestamp() * 1000)
    return milliseconds << 20 | zlib.crc32(agent.agent_id.encode()) >> 12

"""How two hosts meet, keep track of each other, and part."""

import logging
import secrets
import ssl
from dataclasses import dataclass
from datetime import timedelta

from pydantic import ValidationError

from wakeful.devices import addresses
from wakeful.devices.dial import Callee, dial, unreadable
from wakeful.devices.identity import trusting, unverified
from wakeful.devices.invitation import SECRET_BYTES, Invitation
from wakeful.devices.roster import Device, Roster, invitation_expired
from wakeful.devices.station import Station
from wakeful.devices.wire import Application, Data, Introduction, Line, Request
from wakeful.errors import WakefulError, msg

log = logging.getLogger(__name__)

PAIR, GOODBYE = "pair", "goodbye"
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Terms:
    name: str | None
    """What to call the other host, if not by its own name."""
    bind: str | None
    port: int | None
    addresses: list[str] | None
    """Where the other can reach this one."""


async def invite(station: Station, lasts: timedelta, terms: Terms) -> Invitation:
    secret, expires_at = secrets.token_bytes(SECRET_BYTES), station.engine.clock.now() + lasts
    async with station.editing() as roster:
        where = await _own_addresses(station, roster, terms)
        roster.invite(secret, expires_at, terms.name)
    return Invitation(station.identity.pin, secret, expires_at, where)


async def accept(station: Station, invitation: Invitation, terms: Terms) -> Device:
    own, now = station.identity, station.engine.clock.now()
    if invitation.pin == own.pin:
        message = msg(
            "This host made that invitation. Run `wakeful device add` on the other machine."
        )
        raise WakefulError("invitation_invalid", message)
    async with station.editing() as roster:
        roster.require_room_for(invitation.pin)
        where = await _own_addresses(station, roster, terms)
    application = Application(
        name=station.engine.parts.name,
        secret=invitation.secret,
        certificate=own.certificate,
        addresses=where,
    )
    host = Callee("The inviting host", invitation.pin, invitation.addresses, unverified(), own.pin)
    request = Request(call=PAIR, fields=application.model_dump(mode="json"), port=roster.port)
    try:
        answer = await dial(host, request, changes=True)
        name = Introduction.model_validate(answer.data).name
    except ValidationError:
        raise unreadable(host.name, changes=True) from None
    except WakefulError as error:
        # Its port closes with its last invitation. Until then its own clock is the judge.
        if error.code == "device_offline" and now >= invitation.expires_at:
            raise invitation_expired() from None
        raise
    async with station.editing() as roster:
        return _enrol(station, roster, terms.name or name, answer.certificate, invitation.addresses)


async def admit(station: Station, line: Line, request: Request) -> Data:
    """The inviting side of `accept`."""
    now = station.engine.clock.now()
    try:
        applicant = Application.model_validate(request.fields)
        trusting(unverified(), [applicant.certificate])
    except (ValueError, ssl.SSLError):
        raise WakefulError("input_invalid", "That is no request to pair.") from None
    async with station.editing() as roster:
        if invited := roster.redeem(applicant.secret, now):
            name, where = invited.name or applicant.name, _seen_at(line, request)
            device = _enrol(
                station, roster, name, applicant.certificate, [*where, *applicant.addresses]
            )
            log.info("Paired with %s (%s) at %s", device.name, device.id, line.host)
            return Introduction(name=station.engine.parts.name).model_dump()
    message = msg("It made no such invitation. Make one there with `wakeful device invite`.")
    raise WakefulError("invitation_invalid", message)


async def note_address(station: Station, device: Device, line: Line, request: Request) -> None:
    if not {*(seen := _seen_at(line, request))} <= {*device.addresses}:
        async with station.editing() as roster:
            if moved := roster.holder_of(device.certificate):
                moved.reach_at(seen)


async def remove(station: Station, reference: str) -> tuple[Device, bool]:
    """Gives the device, and whether it knows."""
    async with station.editing() as roster:
        roster.devices.remove(device := roster.find(reference))
        roster.forget_openings_to(device)
    return device, bool(device.left_at) or isinstance(await station.glance(device, GOODBYE), dict)


async def note_departure(station: Station, device: Device) -> None:
    """The other side of `remove`. The device stays on the roster, to say what became of it."""
    async with station.editing() as roster:
        if gone := roster.holder_of(device.certificate):
            gone.left_at = station.engine.clock.now()
            roster.forget_openings_to(gone)
    log.info("%s (%s) has removed this host", device.name, device.id)


async def _own_addresses(station: Station, roster: Roster, terms: Terms) -> list[str]:
    port = await station.listen_at(roster, terms.bind, terms.port)
    return addresses.cleaned(terms.addresses or addresses.own(roster.bind, port), port)


def _seen_at(line: Line, request: Request) -> list[str]:
    return [addresses.joined(line.host, request.port)] if request.port else []


def _enrol(
    station: Station, roster: Roster, name: str, certificate: bytes, where: list[str]
) -> Device:
    shown = " ".join("".join(filter(str.isprintable, name)).split())[:_LONGEST_NAME] or "device"
    now = station.engine.clock.now()
    roster.add(
        device := Device(name=shown, certificate=certificate, addresses=where, paired_at=now)
    )
    return device

"""How two hosts pair by an invitation, follow each other's address, and unpair."""

import base64
import logging
import re
import secrets
import ssl
import struct
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from wakeful.devices import addresses
from wakeful.devices.dial import Callee, dial, unreadable
from wakeful.devices.endpoint import Endpoint
from wakeful.devices.roster import Device, Roster, invitation_expired
from wakeful.devices.wire import (
    PROTOCOL,
    Connection,
    Data,
    PairingReply,
    PairingRequest,
    Request,
    require_protocol,
    trusting,
    unverified,
)
from wakeful.domain.hosts import join_host
from wakeful.errors import WakefulError, msg

SECRET_BYTES = 16
_PREFIX = "wkinvite"
# Base32 has no punctuation to break a double click, and no case for a phone to change.
_WORD = re.compile(rf"{_PREFIX}([a-z2-7]+)")
_HEAD = struct.Struct(f">B32s{SECRET_BYTES}sI")
log = logging.getLogger(__name__)

PAIR, GOODBYE = "pair", "goodbye"
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Invitation:
    """All that one host needs to find, recognise and convince another. As text it is one word."""

    pin: bytes
    secret: bytes
    expires_at: datetime
    addresses: list[str]

    def __str__(self) -> str:
        head = _HEAD.pack(PROTOCOL, self.pin, self.secret, int(self.expires_at.timestamp()))
        body = head + " ".join(self.addresses).encode()
        return _PREFIX + base64.b32encode(body + _checksum(body)).decode().rstrip("=").lower()

    @classmethod
    def read(cls, pasted: str) -> "Invitation":
        """Parse one, also if mail or chat has wrapped it, or quoted its lines with >."""
        word = _WORD.search(re.sub(r"[\s>\\\u200b\u00ad]", "", pasted.lower()))
        letters = word[1].upper() if word else ""
        try:
            whole = base64.b32decode(letters + "=" * (-len(letters) % 8))
            body = whole[:-4]
            if body and whole[-4:] == _checksum(body):
                require_protocol(body[0], "The host that made this invitation")
                _, pin, secret, expiry = _HEAD.unpack_from(body)
                if where := addresses.cleaned(body[_HEAD.size :].decode().split()):
                    return cls(pin, secret, datetime.fromtimestamp(expiry, UTC), where)
        except WakefulError:
            raise
        except (ValueError, struct.error):
            pass
        raise WakefulError(
            "invitation_invalid",
            "That is not a whole invitation. Copy the long word that starts with {prefix} from "
            "`wakeful device invite`, and nothing after it. If it has become several lines, put "
            "quotes round it.",
            prefix=_PREFIX,
        )


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)


@dataclass(frozen=True)
class PairingOptions:
    name: str | None
    """What to call the other host, if not by its own name."""
    bind: str | None
    port: int | None
    addresses: list[str] | None
    """Where the other can reach this one."""


async def invite(endpoint: Endpoint, lasts: timedelta, options: PairingOptions) -> Invitation:
    secret, expires_at = secrets.token_bytes(SECRET_BYTES), endpoint.now() + lasts
    async with endpoint.editing() as roster:
        where = await _own_addresses(endpoint, roster, options)
        roster.invite(secret, expires_at, options.name)
    return Invitation(endpoint.key.pin, secret, expires_at, where)


async def accept(endpoint: Endpoint, invitation: Invitation, options: PairingOptions) -> Device:
    own, now = endpoint.key, endpoint.now()
    if invitation.pin == own.pin:
        message = msg(
            "This host made that invitation. Run `wakeful device add` on the other machine."
        )
        raise WakefulError("invitation_invalid", message)
    async with endpoint.editing() as roster:
        roster.require_room_for(invitation.pin)
        where = await _own_addresses(endpoint, roster, options)
    asked = PairingRequest(
        name=endpoint.name,
        secret=invitation.secret,
        certificate=own.certificate,
        addresses=where,
    )
    host = Callee("The inviting host", invitation.pin, invitation.addresses, unverified(), own.pin)
    request = Request(call=PAIR, fields=asked.model_dump(mode="json"), port=roster.port)
    try:
        answer = await dial(host, request, changes=True)
        name = PairingReply.model_validate(answer.data).name
    except ValidationError:
        raise unreadable(host.name, changes=True) from None
    except WakefulError as error:
        # Its port closes with its last invitation. Until then its own clock is the judge.
        if error.code == "device_offline" and now >= invitation.expires_at:
            raise invitation_expired() from None
        raise
    async with endpoint.editing() as roster:
        return _add_device(
            endpoint, roster, options.name or name, answer.certificate, invitation.addresses
        )


async def admit(endpoint: Endpoint, connection: Connection, request: Request) -> Data:
    """The inviting side of `accept`."""
    now = endpoint.now()
    try:
        applicant = PairingRequest.model_validate(request.fields)
        trusting(unverified(), [applicant.certificate])
    except (ValueError, ssl.SSLError):
        raise WakefulError("input_invalid", "That is no request to pair.") from None
    async with endpoint.editing() as roster:
        if invited := roster.redeem(applicant.secret, now):
            name, where = invited.name or applicant.name, _seen_at(connection, request)
            device = _add_device(
                endpoint, roster, name, applicant.certificate, [*where, *applicant.addresses]
            )
            log.info("Paired with %s (%s) at %s", device.name, device.id, connection.host)
            return PairingReply(name=endpoint.name).model_dump()
    raise WakefulError(
        "invitation_invalid",
        "It made no such invitation. Make one there with `wakeful device invite`.",
    )


async def note_address(
    endpoint: Endpoint, device: Device, connection: Connection, request: Request
) -> None:
    if not {*(seen := _seen_at(connection, request))} <= {*device.addresses}:
        async with endpoint.editing() as roster:
            if moved := roster.with_certificate(device.certificate):
                moved.add_addresses(seen)


async def remove(endpoint: Endpoint, reference: str) -> tuple[Device, bool]:
    """Unpair a device. Gives it, and whether it has been told."""
    async with endpoint.editing() as roster:
        roster.devices.remove(device := roster.find(reference))
        roster.forget_openings_to(device)
    return device, bool(device.left_at) or isinstance(
        await endpoint.ask_briefly(device, GOODBYE), dict
    )


async def note_departure(endpoint: Endpoint, device: Device) -> None:
    """The other side of `remove`. The device stays on the roster, to say what became of it."""
    async with endpoint.editing() as roster:
        if gone := roster.with_certificate(device.certificate):
            gone.left_at = endpoint.now()
            roster.forget_openings_to(gone)
    log.info("%s (%s) has removed this host", device.name, device.id)


async def _own_addresses(endpoint: Endpoint, roster: Roster, options: PairingOptions) -> list[str]:
    port = await endpoint.listen_at(roster, options.bind, options.port)
    return addresses.cleaned(options.addresses or addresses.own(roster.bind, port), port)


def _seen_at(connection: Connection, request: Request) -> list[str]:
    return [join_host(connection.host, request.port)] if request.port else []


def _add_device(
    endpoint: Endpoint, roster: Roster, name: str, certificate: bytes, where: list[str]
) -> Device:
    shown = " ".join("".join(filter(str.isprintable, name)).split())[:_LONGEST_NAME] or "device"
    now = endpoint.now()
    roster.add(
        device := Device(name=shown, certificate=certificate, addresses=where, paired_at=now)
    )
    return device

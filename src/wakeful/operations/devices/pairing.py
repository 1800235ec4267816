"""Pairing with a person's other machines."""

import asyncio
from datetime import timedelta
from ipaddress import ip_address
from typing import TYPE_CHECKING, Literal

from wakeful.domain.cleaning import clean_label
from wakeful.domain.types import Duration, Instant, Model, Problem, Short, argument, option
from wakeful.errors import WakefulError, msg
from wakeful.operations.declare import Call, Listing, Paged, operation
from wakeful.operations.remote.paired import FAILS, PairedDevices

if TYPE_CHECKING:
    from wakeful.devices.endpoint import Endpoint
    from wakeful.devices.pairing import PairingOptions
    from wakeful.devices.roster import Device

_USUAL, _LONGEST = timedelta(minutes=10), timedelta(days=1)
_CANNOT_LISTEN = ("address_invalid", "address_unavailable", *FAILS)


class PairingChoices(Model):
    name: Short | None = option("What to call the other device (default: its own name).", "NAME")
    addresses: list[Short] | None = option(
        "Where the other can reach this host (default: this machine's addresses).",
        "HOST[:PORT]",
        flag="address",
        min_length=1,
        max_length=8,
    )
    bind: Short | None = option("Listen for devices only here (default: everywhere).", "IP")
    port: int | None = option(
        "The port for devices (default: as before, or 7412, or a free one).", "N", ge=0, le=65535
    )


class Invite(PairingChoices):
    expires_in: Duration | None = option("How long it lasts (default: 10m).", "DURATION")


class AddDevice(PairingChoices):
    invitation: str = option(
        "What `device invite` printed.", "INVITATION", default=..., style="secret", max_length=8192
    )


class NamedDevice(Model):
    id: Short = argument("The device's id, or its name.", "DEVICE")


class UpdateDevice(NamedDevice):
    addresses: list[Short] = option(
        "Where it is now.", "HOST[:PORT]", default=..., flag="address", min_length=1, max_length=8
    )


class Invited(Model):
    invitation: str
    """The secret. It is stored only as a hash, and is never shown again."""
    expires_at: Instant
    addresses: list[str]
    warnings: list[str]


class DeviceView(Model):
    id: str
    name: str
    addresses: list[str]
    paired_at: Instant
    status: Literal["online", "offline", "refused", "unpaired"]
    problem: Problem | None = None
    open_agents: list[str]
    """The ids of this host's agents that it can use."""


class DeviceReply(Model):
    device: DeviceView
    warnings: list[str] = []


class DeviceList(Listing):
    items: list[DeviceView]
    port: int | None = None
    """Where this host listens for devices, if it does."""
    warnings: list[str] = []


@operation("device invite", "--address server.lan", fails=_CANNOT_LISTEN)
async def invite(call: Call, given: Invite, devices: PairedDevices) -> Invited:
    """Make an invitation, for `device add` on your other machine. It works once.

    This host then listens for devices, on a port of its own, for as long as it has an invitation
    or a device. No agent is reachable until `agent open`.
    """
    from wakeful.devices import pairing

    lasts, options = _USUAL if given.expires_in is None else given.expires_in, _options(given)
    if not timedelta(seconds=1) <= lasts <= _LONGEST:
        raise WakefulError("duration_invalid", "An invitation lasts from 1s to 1d.")
    endpoint = await devices.endpoint()
    made = await pairing.invite(endpoint, lasts, options)
    warnings = _open_to_all(endpoint)
    if all(it.startswith(("127.", "[::1]", "localhost:")) for it in made.addresses):
        warnings.append("Only this machine can reach that address. See --address and --bind.")
    return Invited.of(made, invitation=str(made), warnings=warnings)


@operation(
    "device add",
    "wkinviteae4kq… --name server",
    fails=(
        *("invitation_invalid", "invitation_used", "invitation_expired", "invitation_withdrawn"),
        *("device_offline", "device_certificate_changed", "device_incompatible", *_CANNOT_LISTEN),
    ),
)
async def add(call: Call, given: AddDevice, devices: PairedDevices) -> DeviceReply:
    """Pair with the host that made an invitation.

    Each can then use the agents that the other has opened, if it can reach it.
    """
    from wakeful.devices import pairing

    invitation, options = pairing.Invitation.read(given.invitation), _options(given)
    endpoint = await devices.endpoint()
    device = await pairing.accept(endpoint, invitation, options)
    return DeviceReply(device=_view(endpoint, device, None), warnings=_open_to_all(endpoint))


@operation("device list", reads=True, fails=("devices_damaged",))
async def list_devices(call: Call, given: Paged, devices: PairedDevices) -> DeviceList:
    """List paired devices, and ask each whether it is online."""
    if not devices.is_set_up:
        return DeviceList(items=[], next_cursor=None)
    endpoint = await devices.endpoint()
    await endpoint.refresh_listener()
    page = Listing.of_list(endpoint.roster.devices, given)
    return DeviceList(
        items=await asyncio.gather(*(_look_at(endpoint, it) for it in page.items)),
        next_cursor=page.next_cursor,
        port=endpoint.port,
        warnings=[endpoint.trouble.message] if endpoint.trouble else [],
    )


@operation(
    "device update",
    "server --address 192.168.1.20",
    fails=("device_not_found", "address_invalid", *FAILS),
)
async def update(call: Call, given: UpdateDevice, devices: PairedDevices) -> DeviceReply:
    """Say where a device has moved to. Its certificate must still be the same."""
    from wakeful.devices import addresses

    endpoint = await devices.existing_endpoint()
    async with endpoint.editing() as roster:
        device = roster.find(given.id)
        _, port = addresses.split(device.addresses[0])
        device.addresses = addresses.cleaned(given.addresses, port)
    return DeviceReply(device=await _look_at(endpoint, device))


@operation("device remove", "laptop", fails=("device_not_found", *FAILS))
async def remove(call: Call, given: NamedDevice, devices: PairedDevices) -> DeviceReply:
    """End a pairing at once, both ways. Turns that the device has sent are cancelled.

    The sessions that it started stay.
    """
    from wakeful.devices import pairing

    endpoint = await devices.existing_endpoint()
    device, knows = await pairing.remove(endpoint, given.id)
    untold = f"{device.name} could not be told. Remove this host there too."
    view = DeviceView.of(device, id=device.id, status="unpaired", open_agents=[])
    return DeviceReply(device=view, warnings=[] if knows else [untold])


def _options(given: PairingChoices) -> "PairingOptions":
    from wakeful.devices.pairing import PairingOptions

    try:
        bind = given.bind and str(ip_address(given.bind.strip().strip("[]")))
    except ValueError:
        message = msg("--bind takes an IP address of this machine, not {bind!r}.", bind=given.bind)
        raise WakefulError("address_invalid", message) from None
    name = given.name and clean_label(given.name, "name")
    return PairingOptions(name, bind, given.port, given.addresses)


def _open_to_all(endpoint: "Endpoint") -> list[str]:
    count = sum(it.devices is None for it in endpoint.roster.openings.values())
    said = f"{count} agent(s) here are open to every device, and so to this one. See `agent list`."
    return [said] if count else []


async def _look_at(endpoint: "Endpoint", device: "Device") -> DeviceView:
    from wakeful.devices.endpoint import HELLO

    heard = await endpoint.ask_briefly(device, HELLO)
    return _view(endpoint, device, heard if isinstance(heard, WakefulError) else None)


def _view(endpoint: "Endpoint", device: "Device", error: WakefulError | None) -> DeviceView:
    statuses = {"device_offline": "offline", "device_unpaired": "unpaired"}
    return DeviceView.of(
        device,
        id=device.id,
        status=statuses.get(error.code, "refused") if error else "online",
        problem=error and Problem.of(error),
        open_agents=list(endpoint.roster.open_to(device.id)),
    )

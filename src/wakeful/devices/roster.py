"""Who is paired or invited, and which agents are open to them. It is one private file."""

import hashlib
import secrets
from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from wakeful.devices.addresses import Addresses, cleaned
from wakeful.devices.wire import Frame, pin_of
from wakeful.domain.types import Instant
from wakeful.errors import WakefulError, msg

MOST_DEVICES = 32
MOST_GUESSES = 10
_INVITATIONS_KEPT = 32
_INVITE_AGAIN = msg("Make a new one there with `wakeful device invite`.")


class Device(Frame):
    name: str
    certificate: bytes
    addresses: Addresses
    paired_at: Instant
    left_at: Instant | None = None
    """When it said that it had removed this host."""

    @property
    def id(self) -> str:
        """The same after pairing again, and so are the ids of its agents and sessions."""
        return f"dev_{pin_of(self.certificate).hex()[:16]}"

    def add_addresses(self, addresses: list[str]) -> None:
        """A full list drops its oldest IP address first, since a host name lasts longer."""
        names_first = sorted(self.addresses, key=lambda it: not it[0].isalpha())
        self.addresses = cleaned([*addresses, *names_first])


class StoredInvitation(Frame):
    digest: bytes
    expires_at: Instant
    name: str | None = None
    is_used: bool = False
    guesses: int = 0

    def is_open(self, now: datetime) -> bool:
        return not self.is_used and self.guesses < MOST_GUESSES and now < self.expires_at


class Opening(Frame):
    """What `agent open` allowed."""

    devices: list[str] | None = None
    """None is every device, also those that are paired later."""
    unconfined: bool = False


class RemoteTurn(Frame):
    """A message that a device has sent, which is cancelled if the device loses its access."""

    run_id: str
    device_id: str
    agent_id: str


class Roster(Frame):
    bind: str | None = None
    port: int | None = None
    devices: list[Device] = []
    invited: list[StoredInvitation] = []
    openings: dict[str, Opening] = {}
    turns: list[RemoteTurn] = []

    @classmethod
    def load(cls, path: Path) -> "Roster":
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except FileNotFoundError:
            return cls()
        except (OSError, UnicodeError, ValidationError):
            raise WakefulError(
                "devices_damaged",
                "{path} cannot be read. Put it back, or delete it and pair again.",
                path=path,
            ) from None

    @property
    def paired(self) -> list[Device]:
        return [device for device in self.devices if device.left_at is None]

    def find(self, reference: str) -> Device:
        typed = " ".join(reference.split()).casefold()
        found = [it for it in self.devices if typed == it.id]  # A device chooses its own name.
        found += [it for it in self.devices if typed == it.name.casefold()]
        if not found:
            raise WakefulError(
                "device_not_found",
                "No device has the id or name {reference!r}. See `wakeful device list`.",
                reference=reference,
            )
        return found[0]

    def with_certificate(self, certificate: bytes) -> Device | None:
        return next((it for it in self.paired if it.certificate == certificate), None)

    def require_room_for(self, pin: bytes) -> None:
        if sum(pin_of(it.certificate) != pin for it in self.devices) >= MOST_DEVICES:
            raise WakefulError(
                "too_many_devices",
                "A host pairs with {most_devices} at most. Use `wakeful device remove`.",
                most_devices=MOST_DEVICES,
            )

    def add(self, device: Device) -> None:
        self.require_room_for(pin_of(device.certificate))
        others = [it for it in self.devices if it.id != device.id]
        if any(it.name.casefold() == device.name.casefold() for it in others):
            device.name += f"-{device.id[-4:]}"
        self.devices = [device, *others]

    def forget_openings_to(self, device: Device) -> None:
        for agent_id, opening in list(self.openings.items()):
            if opening.devices and device.id in opening.devices:
                opening.devices.remove(device.id)
                if not opening.devices:
                    del self.openings[agent_id]

    def open_to(self, device_id: str) -> dict[str, Opening]:
        is_paired = any(it.id == device_id for it in self.paired)
        return {
            agent_id: opening
            for agent_id, opening in self.openings.items()
            if is_paired and (opening.devices is None or device_id in opening.devices)
        }

    def invite(self, secret: bytes, expires_at: datetime, name: str | None) -> None:
        invited = StoredInvitation(digest=_digest(secret), expires_at=expires_at, name=name)
        self.invited = [invited, *self.invited][:_INVITATIONS_KEPT]

    def redeem(self, secret: bytes, now: datetime) -> StoredInvitation | None:
        """Use up an invitation. None for a wrong secret, which counts against every open one."""
        shown = _digest(secret)
        found = (it for it in self.invited if secrets.compare_digest(it.digest, shown))
        if (invited := next(found, None)) is None:
            for other in self.invited:
                other.guesses += other.is_open(now)
            return None
        if invited.is_used:
            raise WakefulError(
                "invitation_used",
                "The invitation has been used, and works only once. If that was not you, look at "
                "`wakeful device list` there. {invite_again}",
                invite_again=_INVITE_AGAIN,
            )
        if invited.guesses >= MOST_GUESSES:
            raise WakefulError(
                "invitation_withdrawn",
                "It was withdrawn after {most_guesses} wrong ones were tried. {invite_again}",
                most_guesses=MOST_GUESSES,
                invite_again=_INVITE_AGAIN,
            )
        if now >= invited.expires_at:
            raise invitation_expired()
        invited.is_used = True
        return invited


def invitation_expired() -> WakefulError:
    return WakefulError(
        "invitation_expired",
        "The invitation has expired. {invite_again}",
        invite_again=_INVITE_AGAIN,
    )


def _digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()

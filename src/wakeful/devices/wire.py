"""What two devices say to each other: one call to a TLS connection, as frames of JSON.

The answering side speaks first, so a caller learns that it is not known, or is of another version,
before it has sent anything. Then come empty frames, so that silence means a lost link.
"""

import asyncio
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field

from wakeful import __version__
from wakeful.devices.addresses import Addresses
from wakeful.domain.types import Model, Problem
from wakeful.errors import WakefulError

PROTOCOL = 1
LARGEST_FROM_STRANGER = 16 << 10
LARGEST_REQUEST = 2 << 20
LARGEST_REPLY = 8 << 20
PULSE = 2
"""Seconds between empty frames."""
SILENCE = 8
"""Seconds without a byte, after which the link counts as lost."""

Data = dict[str, Any]
Port = Annotated[int, Field(ge=1, le=65535)]


class Frame(Model):
    # A later version may say more.
    model_config = ConfigDict(extra="ignore", ser_json_bytes="base64", val_json_bytes="base64")


class Greeting(Frame):
    protocol: int = PROTOCOL
    version: str = Field(__version__, pattern=r"^[\w.+!-]{1,40}$")


class Request(Frame):
    call: str = Field(max_length=50)
    fields: Data = {}
    port: Port | None = None
    """Where the caller listens, by which it is found again after its address has changed."""


class Reply(Frame):
    data: Data = {}
    refusal: Problem | None = None


class PairingReply(Frame):
    name: str = Field(max_length=200)


class PairingRequest(PairingReply):
    secret: bytes
    certificate: bytes
    addresses: Addresses = Field(min_length=1)


F = TypeVar("F", bound=Frame)


def require_protocol(theirs: int, who: str) -> None:
    if theirs != PROTOCOL:
        raise WakefulError(
            "device_incompatible",
            "{who} speaks version {theirs} of the device protocol, and this one (Wakeful "
            "{version}) speaks {protocol}. Upgrade Wakeful {value}.",
            who=who,
            theirs=theirs,
            version=__version__,
            protocol=PROTOCOL,
            value="here" if theirs > PROTOCOL else "there",
        )


class Connection:
    """Raises OSError when the link fails, and ValueError when what comes over it is wrong."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self.host: str = writer.get_extra_info("peername")[0].removeprefix("::ffff:")
        self.certificate: bytes | None = writer.get_extra_info("ssl_object").getpeercert(True)

    def send(self, body: Frame | bytes = b"") -> None:
        if self._writer.is_closing():
            raise ConnectionResetError("the connection was closed")
        said = body if isinstance(body, bytes) else body.model_dump_json().encode()
        self._writer.write(len(said).to_bytes(4) + said)

    async def receive(self, kind: type[F], largest: int) -> F:
        while not (size := int.from_bytes(await self._read(4))):
            await asyncio.sleep(0)  # A flood of them must not hold the event loop.
        if size > largest:
            raise ValueError(f"{size:,} bytes, where the limit is {largest:,}")
        return kind.model_validate_json(await self._read(size), extra="ignore")

    async def _read(self, size: int) -> bytearray:
        got = bytearray()
        while len(got) < size:
            async with asyncio.timeout(SILENCE):
                if not (more := await self._reader.read(size - len(got))):
                    raise ConnectionResetError("the connection was closed")
            got += more
        return got

    async def hung_up(self) -> None:
        """A caller says nothing after its request, so this returns when it has gone."""
        with suppress(OSError):
            await self._reader.read(1)

    def close(self) -> None:
        self._writer.transport.abort()

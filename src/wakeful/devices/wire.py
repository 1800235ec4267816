"""How two devices talk: one call to a TLS connection, as frames of JSON.

Each has a key and a self-signed certificate, and is known by that certificate alone.

The answering side speaks first, so a caller learns that it is not known, or is of another version,
before it has sent anything. Then come empty frames, so that silence means a lost link.
"""

import asyncio
import hashlib
import os
import ssl
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field

from wakeful import __version__
from wakeful.config.home import write_private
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
            "{version}) speaks {protocol}. Upgrade Wakeful {where}.",
            who=who,
            theirs=theirs,
            version=__version__,
            protocol=PROTOCOL,
            where="here" if theirs > PROTOCOL else "there",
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


def pin_of(certificate: bytes) -> bytes:
    return hashlib.sha256(certificate).digest()


def trusting(context: ssl.SSLContext, certificates: Iterable[bytes]) -> ssl.SSLContext:
    for certificate in certificates:
        context.load_verify_locations(cadata=certificate)
    return context


class DeviceKey:
    def __init__(self, path: str) -> None:
        self._path = path
        if not os.path.exists(path):
            write_private(path, _new_key_and_certificate())
        try:
            os.chmod(path, 0o600)  # A copy made by hand may have lost that.
            with open(path, encoding="ascii") as file:
                text = file.read()
            self.certificate = ssl.PEM_cert_to_DER_cert(text[text.index(ssl.PEM_HEADER) :])
            self.client_context = self._context(ssl.PROTOCOL_TLS_CLIENT)
        except (OSError, ValueError):
            raise WakefulError(
                "devices_damaged",
                "{path} does not hold a key and its certificate. Put it back, or delete it and "
                "pair again.",
                path=path,
            ) from None
        self.pin = pin_of(self.certificate)

    def server_context(self, paired: Iterable[bytes]) -> ssl.SSLContext:
        """Accepts a paired device's certificate, or none from a caller that has come to pair."""
        context = self._context(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode, context.num_tickets = ssl.CERT_OPTIONAL, 0
        return trusting(context, paired)

    def _context(self, side: "ssl._SSLMethod") -> ssl.SSLContext:
        context = unverified(side)
        context.load_cert_chain(self._path)
        return context


def unverified(side: "ssl._SSLMethod" = ssl.PROTOCOL_TLS_CLIENT) -> ssl.SSLContext:
    """A context with no certificate authority. The caller checks the pin before it sends."""
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _new_key_and_certificate() -> str:
    command = [sys.executable, "-P", "-m", "wakeful.devices.new_key"]
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=60)

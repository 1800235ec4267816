"""Making one call to a device. It is sent once or not at all, and the error says which."""

import asyncio
import ssl
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass

from wakeful.devices import addresses
from wakeful.devices.wire import (
    LARGEST_FROM_STRANGER,
    LARGEST_REPLY,
    Connection,
    Data,
    Greeting,
    Reply,
    Request,
    pin_of,
    require_protocol,
)
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError, msg

CONNECT_SECONDS = 2
REPLY_SECONDS = 30
# Any other code could pass for this host's own, as `unauthorized` or `host_stopping` would.
_REFUSALS = {
    *("agent_not_found", "session_not_found", "run_not_found", "forbidden", "rate_limited"),
    *("input_invalid", "idempotency_conflict", "idempotency_unconfirmed", "reply_too_large"),
    *("invitation_invalid", "invitation_used", "invitation_expired", "invitation_withdrawn"),
    *("device_unpaired", "device_incompatible", "too_many_devices"),
}


@dataclass(frozen=True)
class Callee:
    name: str
    pin: bytes
    addresses: list[str]
    context: ssl.SSLContext
    own_pin: bytes


@dataclass(frozen=True)
class Answer:
    data: Data
    certificate: bytes


async def dial(callee: Callee, request: Request, *, changes: bool, waits: bool = False) -> Answer:
    """Make the call. With `changes` it has an effect, so a lost answer is `device_unconfirmed`."""
    try:
        async with asyncio.timeout(CONNECT_SECONDS) as connecting:
            connection = await _connect(callee, connecting)
    except TimeoutError:
        raise _offline(callee, f"no answer in {CONNECT_SECONDS} s") from None
    with closing(connection):
        await _read_greeting(callee, connection)
        try:
            async with asyncio.timeout(None if waits else REPLY_SECONDS):
                connection.send(request)
                reply = await connection.receive(Reply, LARGEST_REPLY)
        except OSError:
            why = msg("The link to {name} was lost before it answered.", name=callee.name)
            raise unconfirmed(why) if changes else WakefulError("device_offline", why) from None
        except ValueError:
            raise unreadable(callee.name, changes=changes) from None
    if reply.refusal:
        raise _refusal(callee, reply.refusal, changes=changes)
    return Answer(reply.data, connection.certificate or b"")


def unconfirmed(why: str) -> WakefulError:
    return WakefulError(
        "device_unconfirmed",
        "{why} The request was sent, and may or may not have taken effect. It is not sent again: "
        "look before you repeat it.",
        why=why,
    )


def unreadable(name: str, *, changes: bool) -> WakefulError:
    why = msg(
        "{name} gave an answer that this host cannot read. Upgrade Wakeful on both.", name=name
    )
    return unconfirmed(why) if changes else WakefulError("device_failed", why)


def unpaired(name: str) -> WakefulError:
    return WakefulError(
        "device_unpaired",
        "{name} has removed this host, or no longer knows its certificate. Nothing was sent. Pair "
        "again with `wakeful device invite`.",
        name=name,
    )


async def _connect(callee: Callee, connecting: asyncio.Timeout) -> Connection:
    """Try all of the device's addresses at once, since most cannot be reached from here."""
    attempts = [
        asyncio.create_task(_open(address, family, callee.context))
        for address in callee.addresses
        for family in addresses.families_of(address)
    ]
    chosen, stranger, why = None, None, "unreachable"
    try:
        for attempt in asyncio.as_completed(attempts):
            try:
                address, connection = await attempt
            except OSError as error:
                if isinstance(error, ConnectionRefusedError):
                    why = "refused"
                elif isinstance(error, ConnectionError):
                    why = "it hung up, as it does when it has too many calls at once"
                continue
            if (pin := pin_of(connection.certificate or b"")) == callee.pin:
                return (chosen := connection)
            if pin != callee.own_pin:  # Two machines may have one address, as Docker's bridge.
                stranger = address
    except asyncio.CancelledError:
        if not (stranger and connecting.expired()):
            raise
    finally:
        _drop(attempts, chosen)
    if stranger:
        raise WakefulError(
            "device_certificate_changed",
            "The host at {stranger} does not have the certificate of {name}, so nothing was sent. "
            "If Wakeful was set up anew there, pair again. Otherwise another machine has that "
            "address.",
            stranger=stranger,
            name=callee.name,
        )
    raise _offline(callee, why)


async def _open(address: str, family: int, context: ssl.SSLContext) -> tuple[str, Connection]:
    host, port = await addresses.resolved(address, family)
    return address, Connection(*await asyncio.open_connection(host, port, ssl=context))


def _drop(
    attempts: Collection[asyncio.Task[tuple[str, Connection]]], but: Connection | None
) -> None:
    for attempt in attempts:
        has_line = not (attempt.cancel() or attempt.cancelled() or attempt.exception())
        if has_line and (connection := attempt.result()[1]) is not but:
            connection.close()


async def _read_greeting(callee: Callee, connection: Connection) -> None:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            greeting = await connection.receive(Greeting, LARGEST_FROM_STRANGER)
    except TimeoutError:
        raise _offline(callee, f"no answer in {CONNECT_SECONDS} s") from None
    except OSError:  # In TLS 1.3 a caller's certificate is refused after its own handshake ends.
        raise unpaired(callee.name) from None
    except ValueError:
        raise unreadable(callee.name, changes=False) from None
    require_protocol(greeting.protocol, f"{callee.name} (Wakeful {greeting.version})")


def _offline(callee: Callee, why: str) -> WakefulError:
    return WakefulError(
        "device_offline",
        "{name} is offline ({addresses}: {why}). Nothing was sent or queued. See that its host "
        "runs and its firewall lets the port through.",
        name=callee.name,
        addresses=", ".join(callee.addresses),
        why=why,
    )


def _refusal(callee: Callee, refusal: Problem, *, changes: bool) -> WakefulError:
    said = msg(
        "{name} says: {message}",
        name=callee.name,
        message="".join(filter(str.isprintable, refusal.message[:500])),
    )
    if refusal.code in _REFUSALS:
        return WakefulError(refusal.code, said)
    return unconfirmed(said) if changes else WakefulError("device_failed", said)

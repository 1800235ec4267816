"""Where a device can be reached, written as HOST:PORT."""

import asyncio
import re
import socket
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

import psutil
from pydantic import AfterValidator

from wakeful.domain.hosts import join_host
from wakeful.errors import WakefulError

MOST = 8
_HOST_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9_-]{1,63}\.?)(?:(?<=\.)[a-z0-9_-]{1,63}\.?)*")

# A name server that is silent must not hold the threads that runs start in.
_RESOLVER = ThreadPoolExecutor(4, "device-names")


def split(address: str, port: int | None = None) -> tuple[str, int]:
    """The host and the port. `port` is the default."""
    typed = address.strip()[:300]
    try:
        is_bare_ipv6 = typed.count(":") > 1 and not typed.startswith("[")
        parts = urlsplit(f"//[{typed}]" if is_bare_ipv6 else f"//{typed}")
        host, port = parts.hostname or "", port if parts.port is None else parts.port
        is_whole = parts.netloc.strip("[]") == typed.strip("[]") and "@" not in typed
        if port and is_whole and (_HOST_NAME.fullmatch(host) or ip_address(host)):
            return host, port
    except ValueError:
        pass
    raise WakefulError(
        "address_invalid",
        "{typed!r} is not an address. Give a name or an IP address, with or without a port, as in "
        "server.lan or 192.168.1.20:7412.",
        typed=typed,
    )


def cleaned(addresses: Iterable[str], port: int | None = None) -> list[str]:
    return list(dict.fromkeys(join_host(*split(it, port)) for it in addresses))[:MOST]


Addresses = Annotated[list[str], AfterValidator(lambda addresses: cleaned(addresses))]


def families_of(address: str) -> list[int]:
    """The address families to resolve a name in, separately since either may lead nowhere."""
    try:
        ip_address(split(address)[0])
    except ValueError:
        return [socket.AF_INET, socket.AF_INET6]
    return [socket.AF_UNSPEC]


async def resolved(address: str, family: int) -> tuple[str, int]:
    host, port = split(address)
    if family != socket.AF_UNSPEC:
        loop = asyncio.get_running_loop()
        found = await loop.run_in_executor(_RESOLVER, socket.getaddrinfo, host, port, family)
        host = str(found[0][4][0])
    return host, port


def own(bind: str | None, port: int) -> list[str]:
    """The addresses at which another machine is most likely to reach this one."""
    if bind and not ip_address(bind).is_unspecified:
        return [join_host(bind, port)]
    families = [socket.AF_INET] if bind == "0.0.0.0" else [socket.AF_INET, socket.AF_INET6]
    cards, states = psutil.net_if_addrs(), psutil.net_if_stats()
    found = [
        ip_address(it.address)
        for family in families
        for name, card in cards.items()
        for it in card
        if it.family == family and name in states and states[name].isup
    ]
    outward = [str(it) for it in found if not (it.is_loopback or it.is_link_local)]
    return [join_host(host, port) for host in outward[:MOST] or ["127.0.0.1"]]

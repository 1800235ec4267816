"""Reads `server=`, with which a chat's URL names another server than the service's own."""

from contextlib import suppress
from ipaddress import ip_address

import httpx2

from wakeful.channels.protocol import invalid

_LOCAL_NAMES = (".localhost", ".local", ".internal", ".lan", ".home.arpa")


def other_server(written: str) -> str:
    """The address without a last slash. Plain HTTP may not carry a token over the internet."""
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(written)
        is_whole = url.host and (url.port or 0) < 2**16 and not (url.query or url.fragment)
        if is_whole and (url.scheme == "https" or (url.scheme == "http" and _is_near(url.host))):
            return str(url).rstrip("/")
    raise invalid("Set server= to an https:// address, or to http:// on a private network.")


def _is_near(host: str) -> bool:
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_LOCAL_NAMES)

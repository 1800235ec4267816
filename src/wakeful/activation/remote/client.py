"""The HTTP clients of page and feed watches."""

from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from wakeful import __version__


@cache
def shared_client() -> httpx2.AsyncClient:
    return _client(limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20))


@cache
def client_through(proxy: str | None) -> httpx2.AsyncClient:
    """For confined watches. It keeps no connection, which a task with fewer grants could reuse."""
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
    return _client(transport=httpx2.AsyncHTTPTransport(proxy=proxy, limits=limits))


def _client(**how: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        timeout=None,  # The host limits the whole check.
        headers={"User-Agent": f"Wakeful/{__version__}"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # Tasks share the client.
        **how,
    )

"""The web tools' clients."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import httpx2

from wakeful import __version__

_HEADERS = {"User-Agent": f"Wakeful/{__version__}"}


@cache
def client() -> httpx2.Client:
    return httpx2.Client(timeout=30, headers=_HEADERS)


@cache
def client_through(proxy: str | None) -> httpx2.Client:
    """With connections of its own, and no proxy but the one given."""
    return httpx2.Client(timeout=30, headers=_HEADERS, transport=httpx2.HTTPTransport(proxy=proxy))


@contextmanager
def naming_faults(server: str) -> Iterator[None]:
    """The library's errors do not say which server they are about."""
    try:
        yield
    except httpx2.HTTPError as error:
        raise ValueError(say_fault(server, error)) from None


def say_fault(server: str, error: Exception) -> str:
    return f"No answer from {server}: {str(error) or type(error).__name__}"

"""Secrets that a run can use at some hosts, and never read."""

import hashlib
import os
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from wakeful.domain.hosts import is_listed
from wakeful.domain.known_tokens import public_prefix

_SHORTEST_RANDOM_PART = 16
_MARK = "WAKEFULPLACEHOLDER"
_SALT = os.urandom(16)


@dataclass(frozen=True)
class BoundSecret:
    value: str = field(repr=False)
    placeholder: str
    """What the sandbox holds in its place."""
    hosts: tuple[str, ...]
    renew: Callable[[], Awaitable[str]] | None = None
    """For a token that expires: asked for the value before each request that carries it."""

    def is_for(self, names: Iterable[str], port: int) -> bool:
        return any(is_listed(name, port, self.hosts) for name in names)


def bind(value: str, hosts: Iterable[str], placeholder: str | None = None) -> BoundSecret:
    """The placeholder has the value's length and its service's prefix, which some tools check.

    Give one for a token that tools look into, such as a JWT. `hosts` are as `clean_host` gives.
    """
    value = value.strip()
    if placeholder is None:
        prefix = public_prefix(value)
        length = max(len(value) - len(prefix), _SHORTEST_RANDOM_PART)
        is_hex = re.fullmatch("[0-9a-f]+", value)
        mark = "" if is_hex else _MARK[: length - _SHORTEST_RANDOM_PART]
        # The same in each run, since an agent may have left it in a git remote or a settings file.
        letters = hashlib.shake_256(_SALT + value.encode()).hexdigest(length)
        placeholder = prefix + (mark + letters)[:length]
    return BoundSecret(value, placeholder, tuple(hosts))

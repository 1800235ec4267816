"""Secrets that a run can use at some hosts, and never read."""

import hashlib
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field

from wakeful.domain.hosts import is_listed
from wakeful.domain.secret_hosts import public_prefix

_SHORTEST_RANDOM_PART = 16
_MARK = "Wakeful"
_FAILED_LOGIN = re.compile(
    r"\bE?401\b|unauthorized|authentication failed|bad credentials|could not read username"
    r"|(invalid|incorrect)[ _-](x-)?(api.key|token|auth)",
    re.IGNORECASE,
)
_MOST_EXPLAINED = 3


@dataclass(frozen=True)
class BoundSecret:
    value: str = field(repr=False)
    placeholder: str
    """What the sandbox holds in its place."""
    hosts: tuple[str, ...]
    renew: Callable[[], Awaitable[str]] | None = None
    """For a token that expires: asked for the value before each request that carries it."""
    name: str = ""
    by_default: bool = False
    """Whether its hosts are a known token's usual ones, and not the owner's choice."""
    git_hosts: tuple[str, ...] = ()
    """Those at which git logs in with it unasked."""
    advice: str = ""
    """Where it works, and how the owner can change that."""

    def is_for(self, names: Iterable[str], port: int) -> bool:
        return any(is_listed(name, port, self.hosts) for name in names)


def bind(value: str, hosts: Iterable[str], name: str = "") -> BoundSecret:
    """Make a placeholder with the value's length and its service's prefix, which some tools check.

    With a name, it is the same in each run, as one that was left in a git remote needs to be.
    `hosts` are spelled as `clean_host` gives them.
    """
    value = value.strip()
    prefix = public_prefix(value)
    length = max(len(value) - len(prefix), _SHORTEST_RANDOM_PART)
    mark = "" if re.fullmatch("[0-9a-f]+", value) else _MARK[: length - _SHORTEST_RANDOM_PART]
    letters = hashlib.shake_256(name.encode() or os.urandom(16)).hexdigest(length)
    return BoundSecret(value, prefix + (mark + letters)[:length], tuple(hosts), name=name)


def with_values(env: Mapping[str, str], secrets: Iterable[BoundSecret]) -> dict[str, str]:
    """Put the real values back, for an owner's program that runs unconfined, with no proxy."""
    return {**env, **{it.name: it.value for it in secrets if env.get(it.name) == it.placeholder}}


def explain_failed_login(secrets: Iterable[BoundSecret], output: str) -> str:
    """A note for a command that may have sent a placeholder where it stays one. Often empty."""
    each = [it.advice for it in secrets if it.advice] if _FAILED_LOGIN.search(output) else []
    advice = " ".join(each[:_MOST_EXPLAINED])
    return advice and f"A bound secret is put in only in HTTP headers. {advice}"

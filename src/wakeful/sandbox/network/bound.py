"""Secrets that a run can use at some hosts, and never read."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class BoundSecret:
    value: str = field(repr=False)
    placeholder: str
    """What the sandbox holds in its place."""
    hosts: tuple[str, ...]

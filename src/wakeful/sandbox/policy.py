"""What a confined process may do. The tool child imports this, so it must stay quick to load."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

Rules = Mapping[str, bool]
"""Real paths, each opened or closed with all below it. The nearest rule above a path decides."""


class Policy(NamedTuple):
    reads: Rules
    writes: Rules
    network: bool = True
    sockets: tuple[str, ...] = ()
    """Where it may connect to a local socket that some other command made."""
    terminals: bool = False
    """Whether it may open pseudo-terminals of its own."""

    def require(self, path: str, *, write: bool = False) -> None:
        real = os.path.realpath(path)
        if not allows(self.writes if write else self.reads, real):
            verb = "write" if write else "read"
            raise PermissionError(
                f"The sandbox does not let this task {verb} {real}. "
                f"The owner can open it with --allow-{verb}."
            )


def allows(rules: Rules, path: str) -> bool:
    return next((rules[it] for it in lineage(path) if it in rules), False)


def lineage(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def is_within(path: str, *folders: str) -> bool:
    return any(it in folders for it in lineage(path))


def mixed_folders(rules: Rules) -> set[str]:
    """Those that have a closed place somewhere below them."""
    closed = (path for path, is_open in rules.items() if not is_open)
    return {folder for path in closed for folder in lineage(os.path.dirname(path))}

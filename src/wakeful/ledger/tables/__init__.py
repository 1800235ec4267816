"""The queries, in a file for each topic. A topic's reader cannot write; its writer does both."""

from collections.abc import Container, Mapping
from typing import TypeVar

from sqlalchemy import Connection

Status = TypeVar("Status")


class Queries:
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        self._db = connection
        self._touched = touched
        """The ids of what has changed, for those who wait on it to hear after the commit."""


def require_move(moves: Mapping[Status, Container[Status]], was: Status, to: Status) -> None:
    """A change of status that `moves` does not list is a bug, and must not reach the ledger."""
    if to != was and to not in moves.get(was, ()):
        raise RuntimeError(f"{type(was).__name__} cannot go from {was} to {to}")

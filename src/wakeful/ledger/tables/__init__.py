"""The queries, in a file for each topic. A topic's reader cannot write; its writer does both."""

from sqlalchemy import Connection


class Queries:
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        self._db = connection
        self._touched = touched
        """The ids of what has changed, for those who wait on it to hear after the commit."""

"""A small, typed client for a host's HTTP API."""

from typing import TYPE_CHECKING

from wakeful.errors import WakefulError

__all__ = ["Client", "Event", "WakefulError"]

if TYPE_CHECKING:
    from wakeful.client.client import Client, Event
else:

    def __getattr__(name):
        """Loaded on first use: the CLI needs only `connection`, and counts its milliseconds."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from wakeful.client import client

        return getattr(client, name)

"""A small, typed client for a host's HTTP API."""

from wakeful.client.client import Client, Event
from wakeful.errors import WakefulError

__all__ = ["Client", "Event", "WakefulError"]

"""Which chat service a URL is for. Every `channel add` asks, so this loads none of them."""

from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points


@lru_cache(16)
def service_of(scheme: str) -> EntryPoint | None:
    return next(iter(entry_points(group="wakeful.chats", name=scheme)), None)


def scheme_of(url: str) -> str:
    return url.partition("://")[0].lower()

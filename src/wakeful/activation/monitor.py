"""Reports that files may have changed. A file watch's check then tells whether they did."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wakeful.activation.files import Glob
    from wakeful.activation.listener import Listener

QUIET_SECONDS = 0.25
LONGEST_WAIT = 3.0


@dataclass
class _Subscription:
    text: str
    glob: "Glob"
    listener: "Listener"
    timer: asyncio.TimerHandle | None = None
    latest: float = 0.0


class FileMonitor:
    """Calls `on_change(key)` on the event loop, once for a burst of changes.

    It also calls once whenever it starts to listen, since what happened before went unheard.
    """

    def __init__(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._subscriptions: dict[str, _Subscription] = {}
        self._listeners: dict[tuple[str, bool], Listener] = {}
        self._stopping: list[Listener] = []

    def set(self, key: str, glob: str) -> None:
        # A host with no file events never loads these libraries.
        from wakeful.activation.files import Glob
        from wakeful.activation.listener import Listener

        files = Glob.parse(glob)
        if key in self._subscriptions and self._subscriptions[key].glob == files:
            return
        self.remove(key)
        place = files.base, files.is_deep
        if place in self._listeners:
            listener = self._listeners[place]
            listener.globs = {**listener.globs, key: files}
            self._subscriptions[key] = _Subscription(glob, files, listener)
            self._debounce(key)
        else:
            listener = self._listeners[place] = Listener(*place, {key: files}, self._debounce)
            self._subscriptions[key] = _Subscription(glob, files, listener)

    def remove(self, key: str) -> None:
        if subscription := self._subscriptions.pop(key, None):
            if subscription.timer:
                subscription.timer.cancel()
            listener = subscription.listener
            listener.globs = {k: files for k, files in listener.globs.items() if k != key}
            if not listener.globs:
                del self._listeners[subscription.glob.base, subscription.glob.is_deep]
                listener.stop()
                self._stopping = [old for old in self._stopping if old.is_alive()] + [listener]

    async def close(self) -> None:
        for key in list(self._subscriptions):
            self.remove(key)
        for listener in self._stopping:
            await asyncio.to_thread(listener.join)

    def _debounce(self, key: str) -> None:
        if subscription := self._subscriptions.get(key):
            loop = asyncio.get_running_loop()
            if subscription.timer:
                subscription.timer.cancel()
            else:
                subscription.latest = loop.time() + LONGEST_WAIT
            due = min(loop.time() + QUIET_SECONDS, subscription.latest)
            subscription.timer = loop.call_at(due, self._notify, key, subscription)

    def _notify(self, key: str, subscription: _Subscription) -> None:
        subscription.timer = None
        self.set(
            key, subscription.text
        )  # A plain path may have become a folder, or ceased to be one.
        self._on_change(key)

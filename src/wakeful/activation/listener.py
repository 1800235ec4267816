"""A thread that receives the system's notices about one folder, even after it is recreated."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Iterable, Mapping

from watchfiles import Change
from watchfiles._rust_notify import RustNotify  # Unlike `watch`, it tells when hearing has begun.

from wakeful.activation.files import Glob

_STEP_MS = 50
_LOOK_AGAIN = 1.0
_POLL = 5.0

log = logging.getLogger(__name__)


class Listener(threading.Thread):
    """Calls `on_notice(key)` on the loop. Replace `globs` whole: the thread reads it unlocked."""

    def __init__(
        self, folder: str, deep: bool, globs: Mapping[str, Glob], on_notice: Callable[[str], None]
    ) -> None:
        super().__init__(name=f"files in {folder}", daemon=True)
        self.globs = globs
        self._folder, self._deep, self._on_notice = folder, deep, on_notice
        self._loop = asyncio.get_running_loop()
        self._stopped = threading.Event()
        self.start()

    def stop(self) -> None:
        self._stopped.set()

    def run(self) -> None:
        warned = False
        while not self._stopped.is_set():
            if (identity := self._identity()) is None:
                self._stopped.wait(_LOOK_AGAIN)
                continue
            try:
                self._listen(identity)
            except Exception as error:  # Such as the system's limit on watched folders.
                if not warned:
                    log.warning("Polling %s, which cannot be listened to: %s", self._folder, error)
                warned = True
                self._notify(self.globs)
                self._stopped.wait(_POLL)

    def _listen(self, identity: tuple[int, int]) -> None:
        """Until the folder is removed or replaced."""
        real = os.path.realpath(self._folder)
        with RustNotify([real], False, False, 0, self._deep, True) as notices:
            self._notify(self.globs)
            while self._identity() == identity:
                heard = notices.watch(_STEP_MS, _STEP_MS, int(_LOOK_AGAIN * 1000), self._stopped)
                if self._stopped.is_set():
                    return
                if isinstance(heard, str):
                    continue
                if (Change.deleted, real) in heard:  # Its successor may get the same inode.
                    break
                changes = [(how, self._folder + path.removeprefix(real)) for how, path in heard]
                self._notify(key for key, files in self.globs.items() if _affects(changes, files))
        self._notify(self.globs)

    def _identity(self) -> tuple[int, int] | None:
        try:
            info = os.stat(self._folder)
        except (OSError, ValueError):
            return None
        return info.st_dev, info.st_ino

    def _notify(self, keys: Iterable[str]) -> None:
        for key in keys:
            if not self._stopped.is_set():
                self._loop.call_soon_threadsafe(self._on_notice, key)


def _affects(changes: list[tuple[int, str]], files: Glob) -> bool:
    """A folder that is moved in or out gives one notice, and none for the files in it."""
    return any(
        files.matches(path)
        or (files.may_hold_matches(path) and (how == Change.deleted or os.path.isdir(path)))
        for how, path in changes
    )

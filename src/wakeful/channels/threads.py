"""Blocking work on a thread of its own. In a pool, a few stalled channels would hold up all."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def on_own_thread(work: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    # A daemon, so that a name lookup or a disk that hangs cannot keep the process alive.
    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)

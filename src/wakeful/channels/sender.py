"""What both children that send do alike."""

import asyncio
import resource
from collections.abc import Awaitable, Callable
from contextlib import suppress

from wakeful.processes.serving import serve


def run_sender(**methods: Callable[..., Awaitable[object]]) -> None:
    # Each stalled send holds a socket, and macOS starts a process with room for only 256.
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (most, 10240):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))
            break
    asyncio.run(serve({"ready": lambda: asyncio.sleep(0), **methods}))

"""Ends a host's runs when the host stands still, as under SIGSTOP, and so cannot end them itself.

Run as a module, it is told on each line of its input how many seconds to wait for the next.
"""

import asyncio
import os
import select
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from wakeful.processes.environment import child_environment
from wakeful.processes.sweep import end_recorded


@asynccontextmanager
async def posted(children: str) -> AsyncIterator[Callable[[float], None]]:
    """Gives the function with which to tell it of the next wait."""
    sentry = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, children),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        env=child_environment(),
        start_new_session=True,
    )
    pipe = sentry.stdin
    assert pipe is not None
    try:
        yield lambda seconds: None if pipe.is_closing() else pipe.write(f"{seconds}\n".encode())
    finally:
        pipe.close()
        await sentry.wait()


def _stand_guard(children: Path) -> None:
    wait = None
    while True:
        if not select.select([0], [], [], wait)[0]:
            wait = None
            for scopes in children.glob("*"):
                end_recorded(scopes)
                scopes.mkdir(exist_ok=True)  # The host may yet come back to use it.
        elif said := os.read(0, 1 << 16):
            wait = float(said.split()[-1])
        else:
            return


if __name__ == "__main__":
    _stand_guard(Path(sys.argv[1]))

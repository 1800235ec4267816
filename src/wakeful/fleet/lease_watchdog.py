"""A process that ends a host's runs when the host is frozen, as under SIGSTOP, past its lease.

Each line of its input says how many seconds to wait for the next line.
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
async def running(children: str) -> AsyncIterator[Callable[[float], None]]:
    """Start the watchdog. Yields a function that sets how long it waits for the next call."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, children),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        env=child_environment(),
        start_new_session=True,
    )
    pipe = process.stdin
    assert pipe is not None
    try:
        yield lambda seconds: None if pipe.is_closing() else pipe.write(f"{seconds}\n".encode())
    finally:
        pipe.close()
        await process.wait()


def _watch(children: Path) -> None:
    wait = None
    while True:
        if not select.select([0], [], [], wait)[0]:
            wait = None
            for scopes in children.glob("*"):
                end_recorded(scopes)
                scopes.mkdir(exist_ok=True)  # The host may yet come back to use it.
        elif lines := os.read(0, 1 << 16):
            wait = float(lines.split()[-1])
        else:
            return


if __name__ == "__main__":
    _watch(Path(sys.argv[1]))

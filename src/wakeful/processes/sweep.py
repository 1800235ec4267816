"""Finding and ending the processes that a scope started.

Run as a module, it clears up after a host that died.
"""

import os
import resource
import shutil
import signal
import sys
import time
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MARKER = "WAKEFUL_SCOPE"
TAG_LIMIT = 10  # RLIMIT_LOCKS, which Linux passes to children and otherwise ignores.
KILL_AFTER = 1.0
_GIVE_UP_AFTER = 5.0  # A process stuck in the kernel outlasts even SIGKILL.


def find(scopes: Collection[str], sessions: Collection[int], pids: Iterable[int]) -> list[int]:
    """Those of `pids` that belong to the scopes.

    The session finds a process that cleared its environment or made a group of its own, as
    `timeout` does. The marker finds one that left the session, as a daemon does. The tag
    finds a confined one that did both.
    """
    found, tags = [], set(map(_tag_of, scopes))
    for pid in pids:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            ours = (
                os.getsid(pid) in sessions
                or _tag_on(pid) in tags
                or process.environ().get(MARKER) in scopes
            )
            if ours and pid != os.getpid() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


def tag(scope: str) -> None:
    """Mark this process and its descendants with a resource limit that the sandbox protects."""
    with suppress(OSError, ValueError):  # Inside another sandbox, that one's tag stays.
        resource.setrlimit(TAG_LIMIT, (_tag_of(scope),) * 2)


def _tag_of(scope: str) -> int:
    return zlib.crc32(scope.encode()) + 2**40


def _tag_on(pid: int) -> int | None:
    with suppress(OSError):
        if sys.platform == "linux":
            return resource.prlimit(pid, TAG_LIMIT)[1]
    return None


def end(
    scopes: Collection[str], sessions: Collection[int], preexisting: Collection[int] = ()
) -> Iterator[float]:
    """Ask the processes to end, then kill them. Yields the seconds to wait between looks."""
    started = time.monotonic()
    asked: set[int] = set()
    while left := find(scopes, sessions, (p for p in psutil.pids() if p not in preexisting)):
        waited = time.monotonic() - started
        if waited > _GIVE_UP_AFTER:
            return
        for pid in left:
            with suppress(OSError):
                if waited >= KILL_AFTER:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in asked:
                    os.kill(pid, signal.SIGTERM)
        asked.update(left)
        yield min(0.05, 0.002 + waited / 4)


def start_time(pid: int) -> float | None:
    """Tells a process from a later one with the same id, whatever the wall clock does."""
    try:
        born = psutil.Process(pid).create_time()
    except psutil.Error:
        return None
    # Linux derives it from the boot time, which moves when the clock is set.
    return round(born - psutil.boot_time(), 2) if sys.platform == "linux" else born


def end_recorded(folder: Path) -> None:
    """End what the scopes recorded in `folder` left behind, and forget them."""
    scopes, sessions = set(), set()
    for record in folder.glob("*"):
        scopes.add(record.name)
        with suppress(OSError, ValueError):
            for line in record.read_text().splitlines():
                leader, born = line.split()
                # Without its leader, a session may be a stranger's that took the same number.
                if str(start_time(int(leader))) == born != "None":
                    sessions.add(int(leader))
    if scopes:
        for pid in find(scopes, (), psutil.pids()):
            with suppress(OSError):
                sessions.add(os.getsid(pid))
        for pause in end(scopes, sessions - {os.getsid(0)}):
            time.sleep(pause)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    end_recorded(Path(sys.argv[1]))

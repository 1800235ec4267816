"""Keeping a command's background processes within the broker's reach.

Under Yama, as on Ubuntu, a plain user's process may look only into its own descendants. A server
that a shell leaves behind is no longer one, unless the host adopts it, and then reaps it too.
"""

import os
import threading
import time
from contextlib import suppress
from functools import cache

from wakeful.sandbox.kernel.libc import prctl
from wakeful.sandbox.repository import small_text

_SET_CHILD_SUBREAPER = 36
_PATIENCE, _PAUSE = 10.0, 0.02


def needs_ancestry() -> bool:
    return small_text("/proc/sys/kernel/yama/ptrace_scope").strip() == "1"


@cache
def adopt_orphans() -> None:
    prctl(_SET_CHILD_SUBREAPER, 1)
    threading.Thread(target=_reap, name="reaper", daemon=True).start()


def _reap() -> None:
    while True:
        with suppress(OSError):  # There is no child, or it has been waited for.
            if ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT):
                _leave_to_its_starter(ended.si_pid)
                os.waitpid(ended.si_pid, os.WNOHANG)
                continue
        time.sleep(_PAUSE)


def _leave_to_its_starter(pid: int) -> None:
    """What the host starts itself leads a session, or is in the host's. Its status is wanted."""
    give_up = time.monotonic() + _PATIENCE
    while os.getsid(pid) in (pid, os.getsid(0)) and time.monotonic() < give_up:
        time.sleep(_PAUSE)

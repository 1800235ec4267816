"""Linux calls that Python has no function for."""

import ctypes
import os
import stat

libc = ctypes.CDLL(None, use_errno=True)


def syscall(*arguments: object) -> int:
    wide = (ctypes.c_long(it) if isinstance(it, int) else it for it in arguments)
    return checked(libc.syscall(*wide))


def prctl(option: int, first: int, second: int = 0) -> None:
    checked(libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))


def checked(answer: int) -> int:
    if answer < 0:
        raise failure(ctypes.get_errno())
    return answer


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def path_of(descriptor: int) -> str:
    return os.readlink(f"/proc/self/fd/{descriptor}")


def open_exactly(path: str) -> int | None:
    """A handle on what is at this real path, or None if it is missing or on a dead mount."""
    try:
        held = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return None
    # An earlier command may have put a link at the path, or where one of its folders was.
    if path_of(held) == path and not stat.S_ISLNK(os.fstat(held).st_mode):
        return held
    os.close(held)
    return None

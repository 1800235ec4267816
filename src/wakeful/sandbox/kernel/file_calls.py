"""The broker's handlers for files' metadata and for terminals, in a run with no namespaces."""

import errno
import os
import stat
import struct

from wakeful.sandbox.kernel.broker import HERE, Call, closing
from wakeful.sandbox.kernel.libc import checked, failure, libc, path_of
from wakeful.sandbox.policy import Policy, Rules, allows

_NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000
# For each call, which of its arguments are the descriptor, the path, the new value and the flags.
_LAYOUTS = {
    **dict.fromkeys(("chmod", "chown", "lchown", "utime", "utimes"), (None, 0, 1, None)),
    **dict.fromkeys(("fchmod", "fchown"), (0, None, 1, None)),
    **dict.fromkeys(("fchmodat", "futimesat"), (0, 1, 2, None)),
    **dict.fromkeys(("fchmodat2", "utimensat"), (0, 1, 2, 3)),
    "fchownat": (0, 1, 2, 4),
}


def change_metadata(writes: Rules, call: Call) -> None:
    """Change a mode, owner or time, only where the command may write. Landlock ignores these."""
    folder_at, path_at, value_at, flags_at = _LAYOUTS[call.name]
    flags = _NO_FOLLOW * (call.name == "lchown") if flags_at is None else call.integer(flags_at)
    folder = HERE if folder_at is None else call.integer(folder_at)
    path = b""
    if path_at is not None and (call.arguments[path_at] or folder == HERE):
        path = call.read_path(call.arguments[path_at])
        if not path and not flags & _EMPTY_PATH:
            raise failure(errno.ENOENT)
    with call.find(folder, path, follow=not flags & _NO_FOLLOW) as held:
        if not _is_writable(writes, held, is_own=not path):
            raise failure(errno.EPERM)
        file = f"/proc/self/fd/{held}"  # This leads to a link itself, and not on to its target.
        if "chown" in call.name:
            os.chown(file, call.integer(value_at), call.integer(value_at + 1))
        elif "chmod" not in call.name:
            checked(libc.utimensat(HERE, file.encode(), _times(call, call.arguments[value_at]), 0))
        elif stat.S_ISLNK(os.fstat(held).st_mode):
            raise failure(errno.ENOTSUP)
        else:
            os.chmod(file, stat.S_IMODE(call.integer(value_at) & 0xFFFF))
    call.answer()


def _is_writable(writes: Rules, held: int, *, is_own: bool) -> bool:
    path, found = path_of(held), os.fstat(held)
    if stat.S_ISCHR(found.st_mode) or stat.S_ISBLK(found.st_mode):
        return False  # Writing to /dev/null is harmless. Changing its mode is not.
    if not found.st_nlink or not os.path.isabs(path):  # It has no name, as a pipe has none.
        return is_own and not path.startswith("anon_inode")
    # On a mount that the command has detached, a file's path is not the one it has here.
    return allows(writes, path) and os.path.samestat(found, os.lstat(path))


def _times(call: Call, address: int) -> bytes | None:
    """As utimensat takes them. None is now."""
    if not address:
        return None
    if call.name == "utime":
        accessed, modified = struct.unpack("=2q", call.read(address, 16))
        return struct.pack("=4q", accessed, 0, modified, 0)
    times = list(struct.unpack("=4q", call.read(address, 32)))
    if call.name != "utimensat":
        times[1::2] = [microseconds * 1000 for microseconds in times[1::2]]
    return struct.pack("=4q", *times)


def with_terminals(policy: Policy) -> Policy:
    devices = dict.fromkeys(map(os.path.realpath, ("/dev/ptmx", "/dev/tty")), True)
    return policy._replace(reads={**policy.reads, **devices}, writes={**policy.writes, **devices})


def open_terminal(call: Call) -> None:
    """Open the far end of a terminal whose near end the command holds, as glibc's openpty asks.

    Access to /dev/pts itself would open the owner's terminals too.
    """
    about, flags = f"fdinfo/{call.integer(0)}", call.integer(2)
    number = call.field(about, "tty-index")
    how = flags & (os.O_ACCMODE | os.O_NONBLOCK) | os.O_NOCTTY
    with closing(os.open(f"/dev/pts/{number}", how)) as far_end:
        if call.field(about, "tty-index") != number:  # Closed meanwhile, and so maybe another's.
            raise failure(errno.EIO)
        call.give(far_end, flags)

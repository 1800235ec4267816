"""A policy as a Landlock ruleset. The constants are those of linux/landlock.h."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress

from wakeful.sandbox.policy import Policy, Rules, allows, mixed_folders

TRUNCATE_SINCE, SCOPES_SINCE, SOCKETS_SINCE = 3, 6, 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_MAKE_DEVICE = 1 << 6 | 1 << 11
_CHANGE_FOLDER = (1 << 13) - (1 << 4) - _MAKE_DEVICE
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1 << 0, 1 << 1

_READ = _EXECUTE | _READ_FILE
_WRITE = _WRITE_FILE | _CHANGE_FOLDER | _REFER | _TRUNCATE | _IOCTL_DEV
_OF_A_FILE = _READ | _WRITE_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_ADDED_IN = {
    1: _READ | _READ_DIR | _WRITE_FILE | _CHANGE_FOLDER | _MAKE_DEVICE,
    2: _REFER,
    TRUNCATE_SINCE: _TRUNCATE,
    5: _IOCTL_DEV,
    SOCKETS_SINCE: _RESOLVE_UNIX,
}

libc = ctypes.CDLL(None, use_errno=True)


def syscall(*arguments: int | bytes | None) -> int:
    wide = (ctypes.c_long(it) if isinstance(it, int) else it for it in arguments)
    if (answer := int(libc.syscall(*wide))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return answer


def version() -> int:
    """Raises OSError where there is no Landlock."""
    return syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)


def make_ruleset(policy: Policy, abi: int) -> int:
    """Gives a descriptor, which the caller closes."""
    handled = sum(rights for since, rights in _ADDED_IN.items() if abi >= since)
    scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS if abi >= SCOPES_SINCE else 0
    attributes = struct.pack("=QQQ", handled, 0, scopes)
    ruleset = syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    try:
        # Build tools list the folders above their own, and a right reaches all that is below.
        _grant(ruleset, "/", _READ_DIR)
        for paths, rights in (
            (_open_trees(policy.reads), _READ),
            (_open_trees(policy.writes), _WRITE),
            (iter(policy.sockets), _RESOLVE_UNIX),
        ):
            for path in paths if rights & handled else ():
                _grant(ruleset, path, rights & handled)
    except BaseException:
        os.close(ruleset)
        raise
    return ruleset


def enter(ruleset: int) -> None:
    syscall(_RESTRICT_SELF, ruleset, 0)


def _open_trees(rules: Rules) -> Iterator[str]:
    """Landlock can only allow. So a folder that holds a closed place is opened entry by entry."""
    mixed = mixed_folders(rules)
    yield from (path for path, is_open in rules.items() if is_open and path not in mixed)
    for folder in mixed:
        with suppress(OSError):
            if allows(rules, folder):
                with os.scandir(folder) as entries:
                    paths = [entry.path for entry in entries if not entry.is_symlink()]
                yield from (path for path in paths if path not in mixed and path not in rules)


def _grant(ruleset: int, path: str, rights: int) -> None:
    try:
        held = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:  # Missing, or on a dead mount. It stays closed, and the rest still works.
        return
    with suppress(OSError):
        # An earlier command may have put a link where a folder of the path was.
        if os.readlink(f"/proc/self/fd/{held}") == path:
            rights &= -1 if stat.S_ISDIR(os.fstat(held).st_mode) else _OF_A_FILE
            syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, held), 0)
    os.close(held)

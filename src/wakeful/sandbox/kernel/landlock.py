"""A policy as a Landlock ruleset. The constants are those of linux/landlock.h."""

import os
import stat
import struct
from contextlib import suppress

from wakeful.sandbox.kernel.libc import open_exactly, syscall
from wakeful.sandbox.policy import Policy, open_trees

TRUNCATE_SINCE, SCOPES_SINCE, SOCKETS_SINCE = 3, 6, 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_MAKE_DEVICE = 1 << 6 | 1 << 11
_CHANGE_FOLDER = (1 << 13) - (1 << 4) - _MAKE_DEVICE
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1 << 0, 1 << 1
_CONNECT_TCP, _TCP_SINCE = 1 << 1, 4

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


def version() -> int:
    """Raises OSError where there is no Landlock."""
    return syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)


def make_ruleset(policy: Policy, abi: int, *, connects: bool = True) -> int:
    """Gives a descriptor, which the caller closes. `connects` is about TCP."""
    handled = sum(rights for since, rights in _ADDED_IN.items() if abi >= since)
    scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS if abi >= SCOPES_SINCE else 0
    network = _CONNECT_TCP if abi >= _TCP_SINCE and not connects else 0
    attributes = struct.pack("=QQQ", handled, network, scopes)
    ruleset = syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    try:
        # Build tools list the folders above their own, and a right reaches all that is below.
        _grant(ruleset, "/", _READ_DIR)
        for paths, rights in (
            (open_trees(policy.reads), _READ),
            (open_trees(policy.writes), _WRITE),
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


def _grant(ruleset: int, path: str, rights: int) -> None:
    """What cannot be opened stays closed, and the rest still works."""
    with suppress(OSError):
        if (held := open_exactly(path)) is not None:
            try:
                rights &= -1 if stat.S_ISDIR(os.fstat(held).st_mode) else _OF_A_FILE
                syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, held), 0)
            finally:
                os.close(held)

"""A host on a machine that allows less, or as a plain user, with no change to this machine.

host.start(**started_as("broker", user=NOBODY, folder=tmp_path))
"""

import ctypes
import errno
import os
import sys
from pathlib import Path

import pytest

import wakeful
from wakeful.sandbox.kernel import seccomp
from wakeful.sandbox.kernel.libc import checked, libc, prctl
from wakeful.sandbox.kernel.tier import find_tier

NOBODY = 65534
_UNSHARE, _MOUNT, _PIDFD_GETFD, _SECCOMP = (272, 97), (165, 40), (438, 438), (317, 277)
_REFUSED = {
    "namespaces": [],
    "broker": [_MOUNT],  # As on Ubuntu 24.04, where a namespace can be made and not used.
    "container": [_UNSHARE, _PIDFD_GETFD],  # As under Docker's default profile.
    "no-ptrace": [_PIDFD_GETFD],
    "bare": [_UNSHARE, _SECCOMP],  # The last only with a listener.
}
TIERS = tuple(_REFUSED)
_NEW_MOUNTS, _BIND, _ALL_PRIVATE, _NO_NEW_PRIVS = 0x20000, 0x5000, 0x44000, 38


def why_not(tier, user=None):
    here = find_tier()
    if here.sockets != "taken" or (tier in ("namespaces", "no-ptrace") and not here.namespaces):
        return "This machine allows less than the test needs"
    if user and not (os.geteuid() == 0 and here.namespaces):
        return "It takes root to change user"
    return None


def started_as(tier="namespaces", user=None, folder=None):
    """Arguments for Popen. `folder` and all in it become the user's. Skips what cannot be had."""
    if reason := why_not(tier, user):
        pytest.skip(reason)
    needed = [sys.prefix, sys.base_prefix, Path(wakeful.__file__).parents[2]]
    if user and folder:
        needed.append(folder)
        for path in (folder, *folder.rglob("*")):
            os.lchown(path, user, user)
    steps = _refusing(_REFUSED[tier])

    def enter():
        if user:
            _open_the_way_to(sorted({Path(it).resolve() for it in needed}))
            os.setgroups([])
            os.setgid(user)
            os.setuid(user)
        if _REFUSED[tier]:
            prctl(_NO_NEW_PRIVS, 1)
            seccomp.install(steps)

    return {"preexec_fn": enter, **({"cwd": "/"} if user else {})}


def _refusing(calls):
    column = seccomp.MACHINES[os.uname().machine][1]
    refuse, allow = seccomp._FAIL_WITH | errno.EPERM, seccomp._ALLOW
    steps = [seccomp._step(seccomp._LOAD, seccomp._NUMBER_AT)]
    for call in calls:
        rule = seccomp._always(refuse)
        if call == _SECCOMP:
            rule = seccomp._by_argument(1, [0], allow, refuse)
        steps += [seccomp._step(seccomp._IF_EQUAL, call[column], otherwise=len(rule)), *rule]
    return b"".join([*steps, *seccomp._always(allow)])


def mount(source, target, kind=None, flags=_BIND):
    words = (os.fsencode(source), os.fsencode(target), kind)
    checked(libc.mount(*words, ctypes.c_ulong(flags), None))


def own_mounts():
    checked(libc.unshare(_NEW_MOUNTS))
    mount("none", "/", flags=_ALL_PRIVATE)


def _open_the_way_to(paths):
    """Python, or a test's folder, may be below one that only root can enter."""
    own_mounts()
    os.umask(0o022)
    for path, held in [(path, os.open(path, os.O_PATH)) for path in paths]:
        for above in reversed(path.parents):
            if above.exists() and not above.stat().st_mode & 0o001:
                mount("tmpfs", above, b"tmpfs", 0)
                above.chmod(0o755)
        if not path.exists():
            path.mkdir(parents=True)
            mount(f"/proc/self/fd/{held}", path)

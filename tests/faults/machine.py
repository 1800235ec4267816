"""The machine as one host sees it: a clock, a disk and a family of processes, all its own."""

import ctypes
import errno
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_UNSHARE = ["unshare", "--mount", "--map-root-user"]
_INSIDE = "FAULTS_OWN_MOUNTS"
_PR_SET_CHILD_SUBREAPER = 36


class SteppedClock:
    def __init__(self, host):
        self._file = host.home.with_name("clock-step")
        self._offset = 0
        self.step(0)
        host.env["CLOCK_STEP_FILE"] = str(self._file)
        host.env["PYTHONPATH"] = str(Path(__file__).with_name("stepped_clock"))

    def step(self, seconds):
        self._offset += seconds
        draft = self._file.with_suffix(".draft")
        draft.write_text(str(self._offset))
        draft.replace(self._file)

    def now(self):
        return time.time() + self._offset


def enter_own_mounts():
    """Where it is allowed, starts this command again in a mount namespace that dies with it."""
    if _INSIDE in os.environ or not shutil.which("unshare"):
        return
    trial = [*_UNSHARE, "mount", "-t", "tmpfs", "trial", str(Path(__file__).parent)]
    if subprocess.run(trial, stderr=subprocess.DEVNULL).returncode == 0:
        os.execvpe("unshare", [*_UNSHARE, *sys.orig_argv], os.environ | {_INSIDE: "1"})


class Disk:
    """The home's. Without mounts of our own, a limit on the size of files stands in for it."""

    def __init__(self, host):
        self._host = host
        self.kind = "tmpfs" if _INSIDE in os.environ else "RLIMIT_FSIZE"

    def __enter__(self):
        if self.kind == "tmpfs":
            mount = ["mount", "-t", "tmpfs", "-o", "size=128m,mode=700", "home", self._host.home]
            subprocess.run(mount, check=True)
        return self

    def __exit__(self, *_):
        if self.kind == "tmpfs":
            subprocess.run(["umount", "--lazy", self._host.home], check=True)

    def full(self):
        return self._filled() if self.kind == "tmpfs" else self._limited()

    @contextmanager
    def _filled(self):
        filler = self._host.home / "filler"
        with filler.open("wb", buffering=0) as file:
            try:
                while file.write(bytes(2**20)):
                    pass
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        yield
        filler.unlink()

    @contextmanager
    def _limited(self):
        process = psutil.Process(self._host.process.pid)
        roomy = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (1, roomy[1]))
        yield
        for member in family():  # What the host started meanwhile has the limit too.
            with suppress(psutil.NoSuchProcess):
                member.rlimit(psutil.RLIMIT_FSIZE, roomy)


def adopt_orphans():
    """From now on, whatever a host leaves behind stays in `family`, however it hides."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "Orphans cannot be adopted")


def family():
    """Each live process that descends from this one, with its command line. Not PostgreSQL."""
    members = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE and process.name() != "postgres":
                members[process] = " ".join(process.cmdline())
    return members


def kill_family():
    for process in family():
        with suppress(psutil.NoSuchProcess):
            process.kill()


def bury_orphans():
    """It would also take the exit status of a host that has died and was not waited for."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass

"""A network namespace with only loopback in it, since the peers call out by default."""

import os
import shutil
import subprocess
import sys

_UNSHARE = ["unshare", "--net", "--map-root-user"]


def is_isolated():
    return "BENCH_ISOLATED" in os.environ


def enter_loopback_only():
    """Replaces this process with the same command in a new namespace, unless it is in one."""
    if is_isolated():
        ip = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin") or "ip"
        subprocess.run([ip, "link", "set", "lo", "up"], check=True)
        return
    if not shutil.which("unshare") or subprocess.run([*_UNSHARE, "true"]).returncode:
        sys.exit("The benchmarks need Linux, and the right to run `unshare --net --map-root-user`.")
    os.execvpe("unshare", [*_UNSHARE, *sys.orig_argv], os.environ | {"BENCH_ISOLATED": "1"})

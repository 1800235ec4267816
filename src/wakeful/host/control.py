"""Signalling a running host from another process, and waiting for what follows."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from wakeful.config.home import Home
from wakeful.errors import WakefulError, msg

RESTART, DRAIN = signal.SIGUSR1, signal.SIGUSR2
"""Both restart the host. The first gives live runs shutdown_grace, the second all they need."""

_POLL = 0.02
_SLOW_START = 30


def serve_command(bind: str | None = None, port: int | None = None) -> list[str]:
    flags = [f"--{flag}={it}" for flag, it in (("bind", bind), ("port", port)) if it is not None]
    return [sys.executable, "-P", "-m", "wakeful", "serve", *flags]


def announced(home: Home) -> dict[str, Any] | None:
    with suppress(FileNotFoundError), open(home.address, "rb") as file:
        return dict(json.load(file)) if home.host_pid() else None
    return None


def as_reply(address: dict[str, Any], *, changed: bool) -> dict[str, Any]:
    return {"url": address["url"], "pid": address["pid"], "changed": changed}


def wait_for_host(home: Home) -> dict[str, Any]:
    deadline = time.monotonic() + _SLOW_START
    while (address := announced(home)) is None:
        # One that holds the home may be backing up and migrating, for however long.
        if time.monotonic() > deadline and home.host_pid() is None:
            raise _failed(home)
        time.sleep(_POLL)
    return address


def stop(home: Home) -> None:
    if (pid := home.host_pid()) is not None:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
        _wait_while(lambda: home.host_pid() == pid)


def restart(home: Home, *, drain: bool) -> dict[str, Any] | None:
    """None if no host is running. The host restarts itself, even if this process is cut off."""
    import psutil

    from wakeful.config.settings import LiveSettings

    if home.host_pid() is None:
        return None
    LiveSettings(home.config)  # The next host would refuse what this one only warns of.
    before = wait_for_host(home)
    try:
        process = psutil.Process(before["pid"])
        process.send_signal(DRAIN if drain else RESTART)
        _wait_while(
            lambda: announced(home) in (None, before) and process.status() != psutil.STATUS_ZOMBIE
        )
    except psutil.NoSuchProcess:
        raise _failed(home) from None
    if (after := announced(home)) is None:
        raise _failed(home)
    return as_reply(after, changed=True)


def _wait_while(waiting: Callable[[], bool]) -> None:
    patience = time.monotonic() + 5
    while waiting():
        if time.monotonic() > patience:
            print("Waiting for live runs to finish.", file=sys.stderr)
            patience = float("inf")
        time.sleep(_POLL)


def _failed(home: Home) -> WakefulError:
    message = msg("The host did not come up. See `wakeful doctor` and {log}.", log=home.log)
    return WakefulError("host_failed", message)

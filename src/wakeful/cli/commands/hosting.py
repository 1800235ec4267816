"""Starts and stops this machine's host or its system service, and reads its log."""

import gc
import json
import os
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from wakeful.cli.commands import Invocation
from wakeful.cli.table import UsageError
from wakeful.cli.terminal import Data, plain
from wakeful.client.connection import home_address
from wakeful.config.home import Home
from wakeful.errors import WakefulError
from wakeful.host import control, service

_POLL = 0.02
_SLOW_START = 30


def serve(call: Invocation) -> Data:
    usual = gc.get_threshold()
    gc.set_threshold(50_000)  # Nearly all that is imported stays, so collecting is wasted.
    from wakeful.host.serve import serve

    gc.set_threshold(*usual)

    def ready(url: str) -> None:
        call.show({"url": url, "pid": os.getpid(), "changed": True})

    serve(Home(), call.fields.get("bind", "127.0.0.1"), call.fields.get("port"), ready)
    return {}


def start(call: Invocation) -> Data:
    return service.start(Home(), moved=bool(call.fields)) or _start(Home(), call.fields)


def restart(call: Invocation) -> Data:
    home = Home()
    restarted = control.restart(home, drain="drain" in call.fields)
    return restarted or service.start(home, moved=False) or _start(home, {})


def _start(home: Home, given: Data) -> Data:
    home.create()
    if home.host_pid() is None:
        with open(os.open(home.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as log:
            host = subprocess.Popen(
                [sys.executable, "-P", "-m", "wakeful", "serve", "--json"]
                + [f"--{flag}={value}" for flag, value in given.items()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd="/",
                env=os.environ | {"WAKEFUL_HOME": home.folder},
                start_new_session=True,
            )
        assert host.stdout is not None
        reply = json.loads(host.stdout.readline() or "{}")  # It prints one line, ready or not.
        if reply.get("success"):
            return dict(reply["data"])
        if not (reply.get("code") == "host_already_running" and home.host_pid()):
            died = f"The host ended as it started. See {home.log}."
            raise WakefulError(reply.get("code", "host_failed"), reply.get("error", died))
    return _already_running(home, given)


def _already_running(home: Home, given: Data) -> Data:
    deadline = time.monotonic() + _SLOW_START
    while (address := home_address(home)) is None:
        if home.host_pid() is None or time.monotonic() > deadline:
            raise WakefulError("host_failed", f"Another host failed to start. See {home.log}.")
        time.sleep(_POLL)
    if "bind" in given or (given.get("port") and not address["url"].endswith(f":{given['port']}")):
        raise WakefulError(
            "host_already_running",
            f"A host is already running at {address['url']}. To move it, stop it first.",
        )
    return control.as_reply(address, changed=False)


def stop(call: Invocation) -> Data:
    home = Home()
    if (pid := home.host_pid()) is None:
        service.stop_retrying(home)
        return {"changed": False}
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
    patience = time.monotonic() + 2
    while home.host_pid() == pid:
        if time.monotonic() > patience:
            print("Waiting for live runs. Repeat this command to end them now.", file=sys.stderr)
            patience = float("inf")
        time.sleep(_POLL)
    return {"changed": True, "pid": pid}


def logs(call: Invocation) -> Data:
    home, given = Home(), call.fields
    count = given.get("lines", 100)
    if not 0 <= count <= 10**6 or (call.as_json and given.get("follow")):
        raise UsageError("--lines is from 0 to 1000000, and --follow does not go with --json.")
    if not os.path.exists(home.log):
        raise WakefulError("log_missing", "No host has run here yet. Try `wakeful host start`.")
    if given.get("follow"):
        with subprocess.Popen(
            ["tail", "-n", str(count), "-F", home.log], stdout=subprocess.PIPE, errors="replace"
        ) as tail:
            try:
                for line in tail.stdout or ():
                    print(plain(line), end="", flush=True)
            finally:
                tail.terminate()
        return {}
    with Path(home.log).open(encoding="utf-8", errors="replace") as log:
        return {"lines": [line.rstrip("\n") for line in deque(log, count)], "path": home.log}


def install_service(call: Invocation) -> Data:
    return service.install(Home(), call.fields.get("bind"), call.fields.get("port"))


def uninstall_service(call: Invocation) -> Data:
    return service.uninstall(Home())


def service_status(call: Invocation) -> Data:
    return service.status(Home())

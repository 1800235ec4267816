"""The commands that work on this machine, with no request to a host."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from wakeful import __version__
from wakeful.cli.parser import add_options
from wakeful.cli.table import GROUPS, UsageError, load_commands
from wakeful.cli.terminal import plain
from wakeful.client.connection import home_address
from wakeful.config.home import Home
from wakeful.errors import WakefulError
from wakeful.host import control, service

Data = dict[str, Any]

_POLL = 0.02
_SLOW_START = 30


def perform(name: str, given: Data, as_json: bool, show: Callable[[Data], None]) -> Data:
    match name:
        case "serve":
            from wakeful.host.serve import serve

            def ready(url: str) -> None:
                show({"url": url, "pid": os.getpid(), "changed": True})

            serve(Home(), given.get("bind", "127.0.0.1"), given.get("port"), ready)
            return {}
        case "host start":
            return service.start(Home(), moved=bool(given)) or _start(Home(), given)
        case "host restart":
            restarted = control.restart(Home(), drain="drain" in given)
            return restarted or perform("host start", {}, as_json, show)
        case (
            "service install"
            | "service uninstall"
            | "service status"
            | "backup"
            | "restore"
            | "fleet move"
        ):
            from wakeful.cli.operating import operate

            return operate(name, Home(), given)
        case "host stop":
            return _stop(Home())
        case "host logs":
            return _logs(Home(), given, as_json)
        case "init":
            from wakeful.cli.init import init

            return init(Home(), given)
        case "mcp":
            from wakeful.mcp.stdio import serve_stdio

            serve_stdio()
            return {}
        case "gate":
            from wakeful.cli.gate import gate

            gate(given["script"], plainly="print" in given)
            return {}
        case "task readme":
            from wakeful import skill

            return {"readme": skill.short_form(), "skill": skill.FOLDER}
        case "completion":
            return _completion(given["shell"])
        case _:
            return {"version": __version__}


def open_in_browser(link: Data) -> Data:
    import webbrowser

    # With no screen, the module would fall back on a text browser, which cannot sign in.
    wanted = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    return link | {"opened": (wanted or sys.platform == "darwin") and webbrowser.open(link["url"])}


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


def _stop(home: Home) -> Data:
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


def _logs(home: Home, given: Data, as_json: bool) -> Data:
    count = given.get("lines", 100)
    if not 0 <= count <= 10**6 or (as_json and given.get("follow")):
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


def _completion(shell: str) -> Data:
    import shtab

    root = argparse.ArgumentParser(prog="wakeful")
    groups = {"": root.add_subparsers()}
    for name, help in GROUPS.items():
        parent, _, leaf = name.rpartition(" ")
        groups[name] = groups[parent].add_parser(leaf, help=help).add_subparsers()
    for command in load_commands().values():
        group, _, leaf = command.name.rpartition(" ")
        parser = groups[group].add_parser(leaf, help=command.help.partition("\n")[0])
        add_options(parser, command)
        for action in parser._actions:
            if action.metavar in ("FILE", "DIR"):
                vars(action)["complete"] = shtab.FILE if action.metavar == "FILE" else shtab.DIR
    return {"script": shtab.complete(root, shell)}

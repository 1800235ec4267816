"""Stands in for systemctl, loginctl and launchctl, and starts what the written file says."""

import os
import plistlib
import shlex
import subprocess
import sys
from pathlib import Path


def put_on_path(host):
    folder = Path(host.env["HOME"], "bin")
    folder.mkdir()
    for name in ("systemctl", "loginctl", "launchctl"):
        line = shlex.join([sys.executable, "-IS", __file__, name])
        (folder / name).write_text(f'#!/bin/sh\nexec {line} "$@"\n')
        (folder / name).chmod(0o755)
    host.env["PATH"] = f"{folder}:{host.env['PATH']}"


def _launch(home, command, env):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.Popen(command, env={"HOME": str(home), **env}, start_new_session=True, **quiet)


def _values(unit, key):
    lines = (line.partition("=") for line in unit.read_text().replace("%%", "%").splitlines())
    return [word for name, _, value in lines if name == key for word in shlex.split(value)]


def _act(home, words):
    with (home / "calls").open("a") as calls:
        print(*words, file=calls)
    if (home / f"no-{words[0]}").exists():
        sys.exit("Failed to connect to bus: No medium found")
    match words:
        case ["systemctl", "--user", "is-enabled", _]:
            print("enabled")
        case ["loginctl", "show-user", *_]:
            print("Linger=yes")
        case ["systemctl", "--user", "start", name]:
            unit = home / ".config/systemd/user" / name
            program, *arguments = _values(unit, "ExecStart")
            env = dict(pair.split("=", 1) for pair in _values(unit, "Environment"))
            _launch(home, [program.removeprefix(":"), *arguments], env)
        case ["launchctl", "print", _]:
            sys.exit(113)
        case ["launchctl", "bootstrap", _, file]:
            agent = plistlib.loads(Path(file).read_bytes())
            _launch(home, agent["ProgramArguments"], agent["EnvironmentVariables"])


if __name__ == "__main__":
    _act(Path(os.environ["HOME"]), sys.argv[1:])

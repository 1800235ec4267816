"""The two service managers: the file that each reads, and the commands that drive it."""

import hashlib
import os
import plistlib
import subprocess
import sys
from collections.abc import Mapping, Sequence

from wakeful.config.home import Home
from wakeful.errors import WakefulError


def _run(*command: str, required: bool = True) -> str | None:
    """What it printed, or None if it failed and was not required."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
        if done.returncode == 0:
            return done.stdout.strip()
        cause = " ".join(done.stderr.split()) or f"exit status {done.returncode}"
    except OSError as error:
        cause = str(error.strerror)
    if required:
        raise WakefulError(
            "service_unavailable",
            "`{command}` failed: {value}. Use a real login, not su or sudo. With no service "
            "manager, as in a container, have `wakeful serve` run at its start.",
            command=" ".join(command),
            value=cause.rstrip("."),
        )
    return None


def _suffix(home: Home) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(home.folder))).hexdigest()[:8]


def _quoted(word: str) -> str:
    """As systemd.syntax(7) wants it, with % doubled so that it is no specifier."""
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "%": "%%"}
    return f'"{word.translate(str.maketrans(escapes))}"'


class Systemd:
    kind = "systemd"

    def __init__(self, home: Home) -> None:
        self.name = f"wakeful-{_suffix(home)}.service"
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self.file = os.path.join(config, "systemd", "user", self.name)

    def definition(self, command: Sequence[str], env: Mapping[str, str], stop_seconds: int) -> str:
        program, *arguments = command
        lines = (
            "[Unit]",
            "Description=Wakeful",
            "StartLimitIntervalSec=0",  # It keeps trying, as a database may be slow to come up.
            "",
            "[Service]",
            "Type=exec",
            # The colon stops systemd from expanding $NAME.
            f"ExecStart={' '.join(map(_quoted, [f':{program}', *arguments]))}",
            *(f"Environment={_quoted(f'{name}={value}')}" for name, value in env.items()),
            "Restart=on-failure",
            "RestartSec=5",
            "KillMode=mixed",  # SIGTERM goes to the host alone, which lets its runs finish.
            "OOMPolicy=continue",  # One greedy run must not take the host with it.
            f"TimeoutStopSec={stop_seconds}",
            "",
            "[Install]",
            "WantedBy=default.target",
        )
        return "\n".join(lines) + "\n"

    def enable(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "enable", self.name)
        _run("loginctl", "--no-ask-password", "enable-linger", str(os.getuid()), required=False)

    def start(self) -> None:
        _run("systemctl", "--user", "start", self.name)

    def stop(self) -> None:
        _run("systemctl", "--user", "stop", self.name, required=False)

    def remove(self) -> None:
        """Lingering stays on, since other services may count on it."""
        _run("systemctl", "--user", "disable", self.name, required=False)
        os.unlink(self.file)
        _run("systemctl", "--user", "daemon-reload", required=False)

    def is_enabled(self) -> bool:
        return _run("systemctl", "--user", "is-enabled", self.name, required=False) == "enabled"

    def lingers(self) -> bool:
        asking = ("loginctl", "show-user", str(os.getuid()), "--property=Linger")
        return _run(*asking, required=False) == "Linger=yes"


class Launchd:
    kind = "launchd"

    def __init__(self, home: Home) -> None:
        self.name = f"wakeful.{_suffix(home)}"
        self.file = os.path.expanduser(f"~/Library/LaunchAgents/{self.name}.plist")
        self._log = home.log
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self.name}"

    def definition(self, command: Sequence[str], env: Mapping[str, str], stop_seconds: int) -> str:
        agent = {
            "Label": self.name,
            "ProgramArguments": list(command),
            "EnvironmentVariables": dict(env),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": stop_seconds,
            "StandardErrorPath": self._log,
        }
        return plistlib.dumps(agent).decode()

    def enable(self) -> None:
        _run("launchctl", "enable", self._target)

    def start(self) -> None:
        if _run("launchctl", "print", self._target, required=False) is None:
            _run("launchctl", "bootstrap", self._domain, self.file)
        else:
            _run("launchctl", "kickstart", self._target)

    def stop(self) -> None:
        _run("launchctl", "bootout", self._target, required=False)

    def remove(self) -> None:
        os.unlink(self.file)

    def is_enabled(self) -> bool:
        listing = _run("launchctl", "print-disabled", self._domain, required=False) or ""
        return not any(f'"{self.name}" => {word}' in listing for word in ("disabled", "true"))

    def lingers(self) -> bool:
        return False  # An agent lives only as long as its user's login.


def manager_for(home: Home) -> Systemd | Launchd:
    return Launchd(home) if sys.platform == "darwin" else Systemd(home)

"""Confining a command on macOS, with sandbox-exec. This has not been run on a Mac."""

import socket
import subprocess
from collections.abc import Sequence

from wakeful.domain.hosts import split_host
from wakeful.sandbox.kernel.gateway import LOOPBACK, Gateway
from wakeful.sandbox.kernel.launch import Launch
from wakeful.sandbox.network.reach import Reach
from wakeful.sandbox.policy import Policy, mixed_folders

_PROGRAM = "/usr/bin/sandbox-exec"
# Of the system's services, only these: others open applications or the keychain for a caller.
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem user-preference-read)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.bsd.dirhelper"))
(allow system-socket (socket-domain AF_UNIX))"""
_NETWORK = """(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket)
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.networkd")
  (global-name "com.apple.trustd.agent"))"""
_OWN_SERVERS = '(allow network-bind network-inbound (local tcp "localhost:*"))'
# The loader opens the root folder itself.
_OWN_DESCRIPTORS = """(allow file-read-data file-write-data (subpath "/dev/fd"))
(allow file-read-data (literal "/"))"""
# The system gives the extension only for terminals that were made inside the sandbox.
_TERMINALS = """(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))"""


def lack() -> str | None:
    trial = prepare(Policy({"/": True}, {}), ["/usr/bin/true"]).command
    try:
        subprocess.run(trial, check=True, capture_output=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return f"{_PROGRAM} does not work here. Start the host outside any other sandbox"
    return None


def prepare(
    policy: Policy, command: Sequence[str], *, trusted: bool = False, ports: Sequence[str] = ()
) -> Launch:
    """Unless it is trusted, it can connect only to these ports of this machine. "*" is all."""
    paths: list[str] = []

    def below(path: str) -> str:
        """As a parameter, so that no name can be read as part of the profile."""
        paths.append(path)
        return f'(subpath (param "P{len(paths)}"))'

    lines = [_BASE, _NETWORK if trusted and policy.network else ""]
    lines += [f'(allow network-outbound (remote tcp "localhost:{port}"))' for port in ports]
    lines += [_OWN_SERVERS] if "*" in ports else []
    for action, rules in (("file-read-data", policy.reads), ("file-write*", policy.writes)):
        # The last rule that matches wins, and a folder sorts before what is in it.
        for path, is_open in sorted(rules.items()):
            lines.append(f"({'allow' if is_open else 'deny'} {action} {below(path)})")
    # Rules go by path, so moving a folder would take a closed place in it out of their reach.
    for path in sorted(mixed_folders(policy.writes)):
        paths.append(path)
        lines.append(f'(deny file-write-unlink (literal (param "P{len(paths)}")))')
    lines += [f"(allow network-bind network-outbound {below(path)})" for path in policy.sockets]
    profile = "\n".join([*lines, _OWN_DESCRIPTORS, _TERMINALS * policy.terminals])
    parameters = (f"-DP{number}={path}" for number, path in enumerate(paths, 1))
    return Launch([_PROGRAM, "-p", profile, *parameters, "--", *command])


class Enclosure:
    """Seatbelt can name no address but this machine's, nor tell a run's servers from others."""

    is_guarded = False

    def __init__(self, policy: Policy, reach: Reach | None) -> None:
        self._policy, self._ports = policy, []
        self.listener = None if reach is None else socket.create_server((LOOPBACK, 0))
        if reach is not None and self.listener:
            hosts = map(split_host, (*reach.own, *reach.granted))
            ports = [port for name, port in hosts if name in ("localhost", LOOPBACK, "::1")]
            ports += [self.listener.getsockname()[1], *[None] * reach.private]
            self._ports = [str(port or "*") for port in ports]

    def open(self, gateway: Gateway | None) -> None:
        """Nothing is brokered."""

    def prepare(self, command: Sequence[str], folder: str | None) -> Launch:
        return prepare(self._policy, command, ports=self._ports)

    def close(self) -> None:
        """The gateway closes the listener."""

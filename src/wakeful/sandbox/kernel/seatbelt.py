"""Confining a command on macOS, with sandbox-exec."""

import subprocess
from collections.abc import Sequence

from wakeful.sandbox.kernel.launch import Launch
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
_OWN_DESCRIPTORS = '(allow file-read-data file-write-data (subpath "/dev/fd"))'


def lack() -> str | None:
    trial = prepare(Policy({"/": True}, {}), ["/usr/bin/true"]).command
    try:
        subprocess.run(trial, check=True, capture_output=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return f"{_PROGRAM} does not work here. Start the host outside any other sandbox"
    return None


def prepare(policy: Policy, command: Sequence[str]) -> Launch:
    paths: list[str] = []

    def below(path: str) -> str:
        """As a parameter, so that no name can be read as part of the profile."""
        paths.append(path)
        return f'(subpath (param "P{len(paths)}"))'

    lines = [_BASE, _NETWORK if policy.network else ""]
    for action, rules in (("file-read-data", policy.reads), ("file-write*", policy.writes)):
        # The last rule that matches wins, and a folder sorts before what is in it.
        for path, is_open in sorted(rules.items()):
            lines.append(f"({'allow' if is_open else 'deny'} {action} {below(path)})")
    # Rules go by path, so moving a folder would take a closed place in it out of their reach.
    for path in sorted(mixed_folders(policy.writes)):
        paths.append(path)
        lines.append(f'(deny file-write-unlink (literal (param "P{len(paths)}")))')
    lines += [f"(allow network-bind network-outbound {below(path)})" for path in policy.sockets]
    profile = "\n".join([*lines, _OWN_DESCRIPTORS])
    parameters = (f"-DP{number}={path}" for number, path in enumerate(paths, 1))
    return Launch([_PROGRAM, "-p", profile, *parameters, "--", *command])

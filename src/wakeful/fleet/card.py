"""What a host tells the others of itself, and what it makes of theirs."""

import json
import os
import socket
import time
from collections.abc import Iterator

import psutil

from wakeful.config.home import Home
from wakeful.domain.host import Host
from wakeful.domain.ids import digest
from wakeful.engine.parts import Parts

# Any host may apply these to anyone's work.
_ALIKE = (
    *("model", "transcription_model", "min_interval", "offline_wait", "keep_runs"),
    *("keep_runs_for", "default_deliver", "alert_channel", "task_budget", "host_budget"),
    *("fleet_takeover", "public_url", "providers", "search", "mcp"),
)


def place_of(home: Home) -> str:
    lock = os.stat(home.lock)
    return digest(f"{socket.gethostname()} {psutil.boot_time() // 60} {lock.st_dev} {lock.st_ino}")


def settings_of(parts: Parts) -> dict[str, str]:
    values = parts.settings.get().model_dump(mode="json", include=set(_ALIKE))
    values["the time zone, by which a budget's day ends"] = time.localtime().tm_gmtoff
    values["having a desktop to notify"] = parts.routes.channels.has_desktop
    return {name: digest(json.dumps(it, sort_keys=True))[:8] for name, it in values.items()}


def warnings(hosts: dict[str, Host], own: str) -> Iterator[str]:
    """For the owner of the host named `own`."""
    if own not in hosts:
        return
    if hosts[own].draining:
        yield f"This host is drained, and takes no new work until `wakeful fleet resume {own}`."
    ours = hosts[own].card.settings
    for name, host in hosts.items():
        if differing := [it for it in ours if host.card.settings.get(it, ours[it]) != ours[it]]:
            yield (
                f"The hosts {own} and {name} differ in {'; '.join(differing)}. Work follows "
                "whichever takes it, so give both the same settings."
            )
        yield from (f"The host {name}: {trouble}" for trouble in host.card.troubles)

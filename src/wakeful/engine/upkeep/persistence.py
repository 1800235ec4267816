"""Whether the host will outlive a logout or a reboot, going by what `service` last found."""

import json
import os
from dataclasses import asdict, dataclass

from wakeful.config.home import Home, write_private

MARK = "WAKEFUL_SERVICE"
"""The variable by which a host knows that a service manager started it."""


@dataclass(frozen=True)
class Installation:
    manager: str
    file: str
    enabled: bool
    lingering: bool

    def save(self, home: Home) -> None:
        write_private(record_path(home), json.dumps(asdict(self)))


def record_path(home: Home) -> str:
    return home.path("service.json")


def installation(home: Home) -> Installation | None:
    try:
        with open(record_path(home), "rb") as file:
            found = Installation(**json.load(file))
    except (OSError, ValueError, TypeError):
        return None
    return found if os.path.exists(found.file) else None


def outlook(home: Home, *, managed: bool) -> dict[str, bool | str]:
    """`managed` is whether the host in question is the service's own."""
    service, logout, reboot = installation(home), False, False
    if service is None or not service.enabled:
        meaning = "Wakeful will not outlive a reboot, and may not outlive a logout. Run `{}`."
    elif not managed:
        reboot = service.lingering
        meaning = "This host was started by hand, and may not outlive a logout. Run `{}` again."
    elif service.manager == "launchd":
        meaning = "Wakeful stops at a logout or a reboot, and starts again when you log in."
    elif not service.lingering:
        meaning = (
            "Wakeful stops at a logout or a reboot, until you log in. To outlive both, run "
            "`sudo loginctl enable-linger $USER`, then `wakeful service status`."
        )
    else:
        logout, reboot, meaning = True, True, "Wakeful will outlive a logout and a reboot."
    meaning = meaning.format("wakeful service install")
    return {"outlivesLogout": logout, "outlivesReboot": reboot, "meaning": meaning}

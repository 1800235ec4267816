"""The defaults that a task takes from whoever makes it: zone, workspace and PATH."""

import os
import socket
from zoneinfo import ZoneInfoNotFoundError

import tzlocal

from wakeful.domain.choices import Origin
from wakeful.domain.times import canonical_zone
from wakeful.errors import WakefulError
from wakeful.operations.declare import Call


def default_zone(origin: Origin | None, chosen: str | None = None) -> str:
    try:
        zone = chosen or (origin and origin.zone) or tzlocal.get_localzone_name()
    except ZoneInfoNotFoundError:
        raise WakefulError("zone_unknown", "The local time zone is unclear. Give --tz.") from None
    return canonical_zone(zone or "UTC")


def default_path(call: Call, origin: Origin | None) -> str:
    here = _on_this_machine(call, origin)
    return (here and here.path) or os.environ.get("PATH", "")


def default_workspace(call: Call, origin: Origin | None, task_id: str) -> str:
    here = _on_this_machine(call, origin)
    if here and here.folder and os.path.isabs(here.folder) and os.path.isdir(here.folder):
        # An agent let loose in one of these would have everything that the person owns.
        too_wide = {"/", os.path.realpath(os.path.expanduser("~")), here.home}
        if os.path.realpath(here.folder) not in too_wide:
            return here.folder
    return managed_workspace(call, task_id)


def managed_workspace(call: Call, task_id: str) -> str:
    return call.engine.parts.home.path("workspaces", task_id)


def _on_this_machine(call: Call, origin: Origin | None) -> Origin | None:
    # The name tells an SSH tunnel from a local caller; the address tells two namesakes apart.
    here = origin is not None and call.same_machine and origin.machine == socket.gethostname()
    return origin if here else None

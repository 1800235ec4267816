"""What a request takes from where its caller is: the zone, workspace, PATH and local files."""

import asyncio
import os
import socket
from pathlib import Path
from zoneinfo import ZoneInfoNotFoundError

import tzlocal

from wakeful.config.home import Home
from wakeful.domain.choices import Origin
from wakeful.domain.ids import agent_id_of
from wakeful.domain.session import Agent
from wakeful.domain.times import canonical_zone
from wakeful.errors import WakefulError, msg
from wakeful.ledger.transaction import Reader
from wakeful.operations.declare import Call


def default_zone(origin: Origin | None, chosen: str | None = None) -> str:
    try:
        zone = chosen or (origin and origin.zone) or tzlocal.get_localzone_name()
    except ZoneInfoNotFoundError:
        raise WakefulError(
            "zone_unknown", msg("The local time zone is unclear. Give {--tz}.")
        ) from None
    return canonical_zone(zone or "UTC")


def default_path(call: Call, origin: Origin | None) -> str:
    # PATH chooses which programs are started, and which toolchains can be read.
    here = None if call.confines else _on_this_machine(call, origin)
    own = call.run.started.spec.path if call.run else None
    return own or (here and here.path) or os.environ.get("PATH", "")


def current_workspace(
    call: Call, tx: Reader, origin: Origin | None
) -> tuple[str | None, Agent | None]:
    """The nearest agent's folder at or above the caller's, or else the caller's own."""
    if call.agents is not None:  # Wherever such a caller is, its workspace is its agent's.
        only = tx.agents.get(call.agents[0]) if len(call.agents) == 1 else None
        return only.workspace if only else None, only
    here = _on_this_machine(call, origin)
    folder = call.workspace or (here and here.folder)
    if not (folder and os.path.isabs(folder) and os.path.isdir(folder)):
        return None, None
    # As a workspace, any of these would give an agent everything that the person owns.
    too_wide = {"/", os.path.realpath(os.path.expanduser("~")), here and here.home}
    real = Path(folder).resolve()
    nearest_first = [
        agent_id_of(str(it))
        for it in (real, *real.parents)
        if it == real or str(it) not in too_wide
    ]
    agents = [agent for agent in tx.agents.all(nearest_first) if agent.archived_at is None]
    if agent := min(agents, key=lambda it: nearest_first.index(it.agent_id), default=None):
        return agent.workspace, agent
    return None if str(real) in too_wide and not call.run else str(real), None


def managed_workspace(home: Home, name: str) -> str:
    """A folder in the home, for a task that has no workspace of its own."""
    return os.path.realpath(home.path("workspaces", name))


def is_empty_workspace(folder: str) -> bool:
    """Whether it is the `empty_workspace` of this host or of another in the fleet."""
    return Path(folder).match("workspaces/drafting")


async def empty_workspace(home: Home) -> str:
    """The folder to draft in when the caller's own is no fit workspace."""
    folder = managed_workspace(home, "drafting")
    await asyncio.to_thread(os.makedirs, folder, exist_ok=True)
    return folder


def is_local(call: Call, origin: Origin | None) -> bool:
    # The machine's name tells a caller at the far end of an SSH tunnel from one who is here.
    return call.same_machine and (origin is None or origin.machine in (None, socket.gethostname()))


def local_path(call: Call, origin: Origin | None, path: str) -> str:
    if not is_local(call, origin):
        raise WakefulError(
            "caller_not_local",
            "The host reads this path from its own disk, and you are on another machine. "
            "Copy it to the host's machine, and run the command there.",
        )
    return absolute_path(path)


def absolute_path(path: str) -> str:
    if not os.path.isabs(path) or "\0" in path:
        raise WakefulError(
            "path_invalid", "{path!r} is not an absolute path. Give it in full.", path=path
        )
    return path


def _on_this_machine(call: Call, origin: Origin | None) -> Origin | None:
    # The name rules out an SSH tunnel, and the address another machine of the same name.
    here = origin is not None and call.same_machine and origin.machine == socket.gethostname()
    return origin if here else None

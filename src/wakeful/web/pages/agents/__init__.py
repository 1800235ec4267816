"""Agents, here and on paired devices."""

from typing import Any

from starlette.responses import Response

from wakeful.domain.session import is_sandboxed
from wakeful.domain.spec import MODELLESS
from wakeful.operations.remote.paired import PairedDevices, may_reach
from wakeful.web.page import PageRequest, View, _, done, page

_CLEARABLE = {"model": "model", "permissionMode": "permission-mode"}


@page("/agents", needs="agent list")
async def agents(request: PageRequest) -> View:
    archived = "archived" in request.query
    found = await request.perform(
        "agent list", local=True, archived=archived, limit=24, cursor=request.cursor
    )
    return View(
        "agents/agents.html",
        agents=found,
        archived=archived,
        has_devices=request.services[PairedDevices].is_set_up and may_reach(request.call),
        recent=None
        if archived
        else await request.perform_or_none("session list", no_tasks=True, limit=6),
        **await _choices(request),
    )


@page("/agents/remote", needs="agent list")
async def remote(request: PageRequest) -> View:
    """A part of /agents, loaded after it: a device that is down takes seconds to give up on."""
    return View("agents/remote.html", network=await request.perform("agent list", limit=1000))


@page("/agents/{id}", needs="agent show")
async def agent(request: PageRequest) -> View:
    shown = (await request.perform("agent show", id=request.id)).agent
    sessions = await request.perform_or_none(
        "session list",
        agent=shown.agent_id,
        no_tasks=True,
        limit=15,
        cursor=request.cursor,
    )
    return View(
        "agents/agent.html",
        agent=shown,
        sessions=sessions,
        is_sandboxed=is_sandboxed(shown.runtime, shown.permission_mode),
        has_devices=request.services[PairedDevices].is_set_up,
        **await _choices(request),
    )


@page("/agents/{id}", method="POST", needs="agent update")
async def change(request: PageRequest) -> Response:
    """A field that was emptied goes back to its default."""
    fields = request.fields_for("agent update")
    emptied = [flag for name, flag in _CLEARABLE.items() if name not in fields]
    await request.perform("agent update", **fields | {"id": request.id, "clear": emptied})
    return done(_("Saved"))


async def _choices(request: PageRequest) -> dict[str, Any]:
    """What the form for an agent's defaults offers."""
    if not request.may("agent update"):
        return {"runtimes": {}, "profiles": {}}
    known = (await request.perform("runtime list")).items
    runtimes = {it.name: it.name for it in known if it.installed and it.name not in MODELLESS}
    return {"runtimes": runtimes, "profiles": await request.names("profile list")}

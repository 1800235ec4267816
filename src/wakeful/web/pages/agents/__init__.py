"""Agents, here and on paired devices."""

from typing import Any

from starlette.responses import Response

from wakeful.domain.agent import is_sandboxed
from wakeful.domain.spec import MODELLESS
from wakeful.operations.remote.paired import PairedDevices, may_reach
from wakeful.web.forms import fields_of
from wakeful.web.page import View, done, page
from wakeful.web.visit import Visit, _

_CLEARABLE = {"model": "model", "permissionMode": "permission-mode"}


@page("/agents", needs="agent list")
async def agents(visit: Visit) -> View:
    archived = "archived" in visit.query
    found = await visit.ask(
        "agent list", local=True, archived=archived, limit=24, cursor=visit.query.get("cursor")
    )
    return View(
        "agents/agents.html",
        agents=found,
        archived=archived,
        has_devices=visit.services[PairedDevices].is_set_up and may_reach(visit.call),
        recent=None if archived else await visit.maybe("session list", no_tasks=True, limit=6),
        **await _choices(visit),
    )


@page("/agents/remote", needs="agent list")
async def remote(visit: Visit) -> View:
    """A part of /agents, loaded after it: a device that is down takes seconds to give up on."""
    return View("agents/remote.html", network=await visit.ask("agent list", limit=1000))


@page("/agents/{id}", needs="agent show")
async def agent(visit: Visit) -> View:
    shown = (await visit.ask("agent show", id=visit.path["id"])).agent
    sessions = await visit.maybe(
        "session list",
        agent=shown.agent_id,
        no_tasks=True,
        limit=15,
        cursor=visit.query.get("cursor"),
    )
    return View(
        "agents/agent.html",
        agent=shown,
        sessions=sessions,
        is_sandboxed=is_sandboxed(shown.runtime, shown.permission_mode),
        has_devices=visit.services[PairedDevices].is_set_up,
        **await _choices(visit),
    )


@page("/agents/{id}", method="POST", needs="agent update")
async def change(visit: Visit) -> Response:
    """A field that was emptied goes back to its default."""
    fields = fields_of(visit, "agent update")
    emptied = [flag for name, flag in _CLEARABLE.items() if name not in fields]
    await visit.ask("agent update", **fields | {"id": visit.path["id"], "clear": emptied})
    return done(_("Saved"))


async def _choices(visit: Visit) -> dict[str, Any]:
    """What the form for an agent's defaults offers."""
    if not visit.may("agent update"):
        return {"runtimes": {}, "profiles": {}}
    runtimes, profiles = (
        await visit.ask("runtime list"),
        await visit.ask("profile list", limit=1000),
    )
    return {
        "runtimes": {
            it.name: it.name for it in runtimes.items if it.installed and it.name not in MODELLESS
        },
        "profiles": {it.name: it.name for it in profiles.items},
    }

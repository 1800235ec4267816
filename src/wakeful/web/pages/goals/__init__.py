"""Goals: what agents are working at, turn after turn."""

from wakeful.web.page import View, page
from wakeful.web.visit import Visit


@page("/goals", needs="goal list")
async def goals(visit: Visit) -> View:
    status = visit.query.get("status") or None
    found = await visit.ask("goal list", status=status, limit=25, cursor=visit.query.get("cursor"))
    agents = await visit.ask("agent list", local=True, limit=200)
    return View(
        "goals/goals.html",
        goals=found,
        status=status,
        agents={it.agent_id: it.name for it in agents.items},
    )

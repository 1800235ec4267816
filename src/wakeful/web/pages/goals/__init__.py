"""The list of goals."""

from wakeful.web.page import PageRequest, View, page


@page("/goals", needs="goal list")
async def goals(request: PageRequest) -> View:
    status = request.param("status")
    found = await request.perform("goal list", status=status, limit=25, cursor=request.cursor)
    agents = await request.perform("agent list", local=True, limit=200)
    names = {it.agent_id: it.name for it in agents.items}
    return View("goals/goals.html", goals=found, status=status, agents=names)

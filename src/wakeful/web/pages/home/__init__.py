"""Home: what needs the person, and what is going on."""

from starlette.responses import RedirectResponse, Response

from wakeful.web import navigation
from wakeful.web.page import View, page
from wakeful.web.visit import Visit


@page("/")
async def home(visit: Visit) -> View | Response:
    if not visit.may("task list"):
        entries = [it for section in navigation.sections(visit).values() for it in section]
        if elsewhere := [it.path for it in entries if it.path != "/"]:
            return RedirectResponse(elsewhere[0], 303)
    return View("home/home.html", tasks=await visit.maybe("task list", limit=20))

"""Home: what needs the person, and what is going on."""

from starlette.responses import RedirectResponse, Response

from wakeful.config.settings_file import LiveSettings
from wakeful.web import navigation
from wakeful.web.page import View, page
from wakeful.web.visit import Visit


@page("/")
async def home(visit: Visit) -> View | Response:
    if not visit.may("task overview"):
        entries = [it for section in navigation.sections(visit).values() for it in section]
        elsewhere = next((it.path for it in entries if it.path != "/"), None)
        return RedirectResponse(elsewhere, 303) if elsewhere else View("home/closed.html")
    overview = await visit.ask("task overview")
    has_model = visit.services[LiveSettings].get().model is not None
    return View("home/home.html", overview=overview, has_model=has_model)


@page("/refusals", needs="task refusals")
async def refusals(visit: Visit) -> View:
    return View("home/all_refusals.html", listed=await visit.ask("task refusals"))

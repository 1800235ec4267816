"""Home: what needs attention, and what is running or due."""

from starlette.responses import RedirectResponse, Response

from wakeful.config.settings import LiveSettings
from wakeful.web.page import PageRequest, View, page, sections


@page("/")
async def home(request: PageRequest) -> View | Response:
    if not request.may("task overview"):
        entries = [it for section in sections(request).values() for it in section]
        elsewhere = next((it.path for it in entries if it.path != "/"), None)
        return RedirectResponse(elsewhere, 303) if elsewhere else View("home/closed.html")
    overview = await request.perform("task overview")
    has_model = request.services[LiveSettings].get().model is not None
    return View("home/home.html", overview=overview, has_model=has_model)


@page("/refusals", needs="task refusals")
async def refusals(request: PageRequest) -> View:
    return View("home/all_refusals.html", listed=await request.perform("task refusals"))

"""Things: named topics, each with a summary and links to what touches it."""

from starlette.responses import Response

from wakeful.web.page import View, done, page
from wakeful.web.pages.memory.profiles import in_profile, profile_of
from wakeful.web.visit import Visit, _


@page("/things", needs="thing list")
async def things(visit: Visit) -> View:
    status, cursor = visit.query.get("status") or None, visit.query.get("cursor")
    found = await visit.ask(
        "thing list", profile=profile_of(visit), status=status, limit=36, cursor=cursor
    )
    return await in_profile(visit, "things/things.html", things=found, status=status)


@page("/things/{id}", needs="thing get")
async def thing(visit: Visit) -> View:
    profile, cursor = profile_of(visit), visit.query.get("cursor")
    found = await visit.ask(
        "thing get", profile=profile, name=visit.path["id"], limit=25, cursor=cursor
    )
    every = await visit.ask("thing list", profile=profile, limit=200)
    return View(
        "things/thing.html",
        profile=profile,
        thing=found.thing,
        links=found,
        others={it.id: it.name for it in every.items if it.id != found.thing.id},
    )


@page("/things/{id}", method="POST", needs="thing update")
async def change(visit: Visit) -> Response:
    it = {"name": visit.path["id"], "profile": visit.text("profile")}
    await visit.ask("thing rename", new_name=visit.text("newName"), **it)
    await visit.ask("thing update", summary=visit.text("summary"), **it)
    return done(_("Saved"))

"""Things: named topics, each with a summary and links to what touches it."""

from starlette.responses import Response

from wakeful.web.page import PageRequest, View, _, done, page
from wakeful.web.pages.memory import in_profile


@page("/things", needs="thing list")
async def things(request: PageRequest) -> View:
    status, cursor = request.param("status"), request.cursor
    found = await request.perform(
        "thing list", profile=request.profile, status=status, limit=36, cursor=cursor
    )
    return await in_profile(request, "things/things.html", things=found, status=status)


@page("/things/{id}", needs="thing get")
async def thing(request: PageRequest) -> View:
    profile, cursor = request.profile, request.cursor
    found = await request.perform(
        "thing get", profile=profile, name=request.id, limit=25, cursor=cursor
    )
    every = await request.perform("thing list", profile=profile, limit=200)
    return View(
        "things/thing.html",
        profile=profile,
        thing=found.thing,
        links=found,
        others={it.id: it.name for it in every.items if it.id != found.thing.id},
    )


@page("/things/{id}", method="POST", needs="thing update")
async def change(request: PageRequest) -> Response:
    it = {"name": request.id, "profile": request.text("profile")}
    await request.perform("thing rename", new_name=request.text("newName"), **it)
    await request.perform("thing update", summary=request.text("summary"), **it)
    return done(_("Saved"))

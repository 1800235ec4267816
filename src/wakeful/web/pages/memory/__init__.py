"""What a profile knows: its memories, its notes, and the reviews that add to both."""

from typing import Any

from starlette.responses import Response

from wakeful.web.page import PageRequest, View, _, done, page


@page("/memory", needs="memory list")
async def memories(request: PageRequest) -> View:
    query = request.param("query")
    found = await request.perform(
        "memory search" if query else "memory list",
        profile=request.profile,
        query=query,
        limit=30,
        cursor=request.cursor,
    )
    return await in_profile(request, "memory/memories.html", memories=found, query=query)


@page("/memory/notes", needs="profile show")
async def notes(request: PageRequest) -> View:
    shown = await request.perform("profile show", name=request.profile)
    return await in_profile(request, "memory/notes.html", it=shown.profile)


@page("/memory/notes", method="POST", needs="profile update")
async def save_notes(request: PageRequest) -> Response:
    """Only what was edited is written, as a review may have added to the rest meanwhile."""
    typed = {name: request.text(name).strip() for name in ("persona", "user_notes", "model")}
    edited = {
        name: text for name, text in typed.items() if text != request.text(f"_{name}").strip()
    }
    if edited:
        await request.perform(
            "profile update",
            name=request.text("name"),
            clear=[name.replace("_", "-") for name, text in edited.items() if not text],
            **{name: text for name, text in edited.items() if text},
        )
    return done(_("Saved"))


@page("/memory/reviews", needs="review list")
async def reviews(request: PageRequest) -> View:
    profile, cursor = request.profile, request.cursor
    return await in_profile(
        request,
        "memory/reviews.html",
        reviews=await request.perform("review list", profile=profile),
        changes=await request.perform("review changes", profile=profile, limit=20, cursor=cursor),
    )


async def in_profile(request: PageRequest, template: str, **context: Any) -> View:
    """A view with what `memory/profiles.html` needs."""
    names = await request.names("profile list")
    return View(template, profile=request.profile, profiles=names, **context)

"""What a profile knows: its memories, its notes, and the reviews that add to both."""

from starlette.responses import Response

from wakeful.web.page import View, done, page
from wakeful.web.pages.memory.profiles import in_profile, profile_of
from wakeful.web.visit import Visit, _


@page("/memory", needs="memory list")
async def memories(visit: Visit) -> View:
    query = visit.query.get("query", "").strip() or None
    found = await visit.ask(
        "memory search" if query else "memory list",
        profile=profile_of(visit),
        query=query,
        limit=30,
        cursor=visit.query.get("cursor"),
    )
    return await in_profile(visit, "memory/memories.html", memories=found, query=query)


@page("/memory/notes", needs="profile show")
async def notes(visit: Visit) -> View:
    shown = await visit.ask("profile show", name=profile_of(visit))
    return await in_profile(visit, "memory/notes.html", it=shown.profile)


@page("/memory/notes", method="POST", needs="profile update")
async def save_notes(visit: Visit) -> Response:
    """Only what was edited is written, as a review may have added to the rest meanwhile."""
    typed = {name: visit.text(name).strip() for name in ("persona", "user_notes", "model")}
    edited = {name: text for name, text in typed.items() if text != visit.text(f"_{name}").strip()}
    if edited:
        await visit.ask(
            "profile update",
            name=visit.text("name"),
            clear=[name.replace("_", "-") for name, text in edited.items() if not text],
            **{name: text for name, text in edited.items() if text},
        )
    return done(_("Saved"))


@page("/memory/reviews", needs="review list")
async def reviews(visit: Visit) -> View:
    profile, cursor = profile_of(visit), visit.query.get("cursor")
    return await in_profile(
        visit,
        "memory/reviews.html",
        reviews=await visit.ask("review list", profile=profile),
        changes=await visit.ask("review changes", profile=profile, limit=20, cursor=cursor),
    )

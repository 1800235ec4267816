"""What a profile knows: its memories, its notes, and the reviews that add to both."""

from typing import Any

from starlette.responses import Response

from wakeful.domain.spec import DEFAULT_PROFILE
from wakeful.web.page import PageRequest, View, _, done, page


@page("/memory", needs="memory list")
async def memories(request: PageRequest) -> View:
    query = request.query.get("query", "").strip() or None
    found = await request.perform(
        "memory search" if query else "memory list",
        profile=profile_of(request),
        query=query,
        limit=30,
        cursor=request.query.get("cursor"),
    )
    return await in_profile(request, "memory/memories.html", memories=found, query=query)


@page("/memory/notes", needs="profile show")
async def notes(request: PageRequest) -> View:
    shown = await request.perform("profile show", name=profile_of(request))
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
    profile, cursor = profile_of(request), request.query.get("cursor")
    return await in_profile(
        request,
        "memory/reviews.html",
        reviews=await request.perform("review list", profile=profile),
        changes=await request.perform("review changes", profile=profile, limit=20, cursor=cursor),
    )


def profile_of(request: PageRequest) -> str:
    """The profile that the query names. Memory, skills and Things each belong to one."""
    return request.query.get("profile") or DEFAULT_PROFILE


async def in_profile(request: PageRequest, template: str, **context: Any) -> View:
    """A view with what `memory/profiles.html` needs."""
    profiles = (await request.perform("profile list", limit=1000)).items
    names = {it.name: it.name for it in profiles}
    return View(template, profile=profile_of(request), profiles=names, **context)

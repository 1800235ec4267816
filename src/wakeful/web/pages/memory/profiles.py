"""Memory, skills and Things are each a profile's, and the address says whose."""

from typing import Any

from wakeful.domain.spec import DEFAULT_PROFILE
from wakeful.web.page import View
from wakeful.web.visit import Visit


def profile_of(visit: Visit) -> str:
    return visit.query.get("profile") or DEFAULT_PROFILE


async def in_profile(visit: Visit, template: str, **context: Any) -> View:
    """A view with what `memory/profiles.html` needs."""
    profiles = (await visit.ask("profile list", limit=1000)).items
    names = {it.name: it.name for it in profiles}
    return View(template, profile=profile_of(visit), profiles=names, **context)

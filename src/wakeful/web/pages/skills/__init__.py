"""Skills: the methods that a profile's agents follow."""

from wakeful.web.page import View, page
from wakeful.web.pages.memory.profiles import in_profile, profile_of
from wakeful.web.visit import Visit


@page("/skills", needs="skill list")
async def skills(visit: Visit) -> View:
    cursor = visit.query.get("cursor")
    found = await visit.ask("skill list", profile=profile_of(visit), cursor=cursor)
    return await in_profile(visit, "skills/skills.html", skills=found)


@page("/skills/{name}", needs="skill get")
async def skill(visit: Visit) -> View:
    found = await visit.ask("skill get", profile=profile_of(visit), name=visit.path["name"])
    return View("skills/skill.html", skill=found.skill, profile=profile_of(visit))

"""Skills: the methods that a profile's agents follow."""

from wakeful.web.page import PageRequest, View, page
from wakeful.web.pages.memory import in_profile


@page("/skills", needs="skill list")
async def skills(request: PageRequest) -> View:
    found = await request.perform("skill list", profile=request.profile, cursor=request.cursor)
    return await in_profile(request, "skills/skills.html", skills=found)


@page("/skills/{name}", needs="skill get")
async def skill(request: PageRequest) -> View:
    found = await request.perform("skill get", profile=request.profile, name=request.path["name"])
    return View("skills/skill.html", skill=found.skill, profile=request.profile)

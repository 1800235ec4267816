"""Skills: methods that an agent follows, kept as folders."""

import asyncio
import os

from wakeful.agents.profiles import remove_folder
from wakeful.agents.skills import Location, Skills
from wakeful.config.home import Home
from wakeful.domain.choices import Origin
from wakeful.domain.types import FilePath, Model, Problem, Short, argument, option, switch
from wakeful.errors import WakefulError
from wakeful.operations.callers.origin import absolute_path, is_local, local_path
from wakeful.operations.declare import Call, InProfile, Listing, Paged, operation


class InWorkspace(InProfile):
    workspace: FilePath | None = option(
        "Include this folder's skills (default: the current one, or a run's own).",
        "DIR",
        style="path",
    )
    origin: Origin | None = None


class NamedSkill(InProfile):
    name: Short = argument("The skill's name.", "NAME")


class ListSkills(Paged, InWorkspace):
    pass


class GetSkill(InWorkspace, NamedSkill):
    pass


class AddSkill(InProfile):
    folder: FilePath = option("A folder with a SKILL.md.", "FOLDER", default=..., style="folder")
    replace: bool = switch("Overwrite a skill of that name.")
    origin: Origin | None = None


class SkillView(Model):
    name: str
    description: str
    source: Location
    folder: str
    problem: Problem | None


class FullSkillView(SkillView):
    instructions: str
    files: list[str]


class SkillReply(Model):
    skill: SkillView


class FullSkillReply(Model):
    skill: FullSkillView


class SkillList(Listing):
    items: list[SkillView]


@operation(
    "skill list", "--profile work", for_runs=True, only_looks=True, fails=("workspace_missing",)
)
async def list_skills(call: Call, given: ListSkills, home: Home) -> SkillList:
    """List the skills of the profile and the workspace, with what each is for.

    A malformed skill is listed with its problem, and is not offered to runs.
    """
    skills = await asyncio.to_thread((await _in_reach(call, given, home)).all)
    return SkillList.of_list([SkillView.of(it, source=it.location) for it in skills], given)


@operation(
    "skill get",
    "release-notes",
    for_runs=True,
    only_looks=True,
    fails=("skill_not_found", "skill_invalid", "workspace_missing"),
)
async def get(call: Call, given: GetSkill, home: Home) -> FullSkillReply:
    """Read a skill's instructions, and the names of its files."""
    skill = await asyncio.to_thread((await _in_reach(call, given, home)).find, given.name)
    if skill.problem:
        raise WakefulError(skill.problem.code, skill.problem.message)
    files = await asyncio.to_thread(skill.own_files)
    return FullSkillReply(skill=FullSkillView.of(skill, source=skill.location, files=files))


@operation(
    "skill add", "./release-notes", fails=("skill_invalid", "skill_exists", "caller_not_local")
)
async def add(call: Call, given: AddSkill, home: Home) -> SkillReply:
    """Copy a skill's folder into a profile."""
    folder = local_path(call, given.origin, given.folder)
    skills = Skills(home, call.find_profile(given))
    skill = await asyncio.to_thread(skills.add, folder, replace=given.replace)
    return SkillReply(skill=SkillView.of(skill, source=skill.location))


@operation(
    "skill delete",
    "release-notes --yes",
    fails=("skill_not_found",),
    confirm="Delete the skill {name}?",
)
async def delete(call: Call, given: NamedSkill, home: Home) -> SkillReply:
    """Delete a profile's skill. Runs that are bound to it are blocked until it is added again."""
    skills = Skills(home, call.find_profile(given))
    skill = await asyncio.to_thread(skills.find, given.name)
    await asyncio.to_thread(remove_folder, skill.folder)
    return SkillReply(skill=SkillView.of(skill, source=skill.location))


async def _in_reach(call: Call, given: InWorkspace, home: Home) -> Skills:
    workspace = given.workspace
    if call.run is not None:
        if workspace not in (None, call.workspace):
            raise WakefulError("forbidden", "A run sees only its own workspace's skills.")
        workspace = call.workspace
    elif workspace is None:
        workspace = given.origin.folder if given.origin and is_local(call, given.origin) else None
    elif not await asyncio.to_thread(os.path.isdir, absolute_path(workspace)):
        raise WakefulError(
            "workspace_missing", "{workspace} is not a folder on the host.", workspace=workspace
        )
    return Skills(home, call.find_profile(given), workspace and absolute_path(workspace))

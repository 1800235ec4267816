"""Skills: methods that an agent follows, kept as folders."""

import asyncio
import os

from wakeful.agents.skills import Location, Skill, Skills
from wakeful.domain.choices import FilePath, Origin, Short
from wakeful.domain.types import Model, Problem, option
from wakeful.errors import WakefulError
from wakeful.operations.agents.profiles import InProfile, profile_of
from wakeful.operations.callers.local_files import absolute_path, is_local, local_path
from wakeful.operations.declare import Call, Paged, operation, page_of


class InWorkspace(InProfile):
    workspace: FilePath | None = option(
        "Include this folder's skills (default: the current one, or a run's own).",
        "DIR",
        style="path",
    )
    origin: Origin | None = None


class NamedSkill(InProfile):
    name: Short = option("The skill's name.", "NAME", default=..., style="positional")


class ListSkills(Paged, InWorkspace):
    pass


class GetSkill(InWorkspace, NamedSkill):
    pass


class AddSkill(InProfile):
    folder: FilePath = option("A folder with a SKILL.md.", "FOLDER", default=..., style="folder")
    replace: bool = option("Overwrite a skill of that name.", default=False, style="switch")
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


class SkillList(Model):
    items: list[SkillView]
    next_cursor: str | None


_NOWHERE = ("profile_not_found", "workspace_missing")


@operation("skill list", "wakeful skill list --profile work", for_runs=True, fails=_NOWHERE)
async def list_skills(call: Call, given: ListSkills) -> SkillList:
    """List the skills of the profile and the workspace, with what each is for.

    A malformed skill is listed with its problem, and is not offered to runs.
    """
    skills = await asyncio.to_thread((await _in_reach(call, given)).all)
    return SkillList(**page_of([SkillView.of(it, source=it.location) for it in skills], given))


@operation(
    "skill get",
    "wakeful skill get release-notes",
    for_runs=True,
    fails=("skill_not_found", "skill_invalid", *_NOWHERE),
)
async def get(call: Call, given: GetSkill) -> FullSkillReply:
    """Read a skill's instructions, and the names of its files."""
    skill = await asyncio.to_thread((await _in_reach(call, given)).find, given.name)
    if skill.problem:
        raise WakefulError(skill.problem.code, skill.problem.message)
    files = await asyncio.to_thread(skill.own_files)
    return FullSkillReply(skill=FullSkillView.of(skill, source=skill.location, files=files))


@operation(
    "skill add",
    "wakeful skill add ./release-notes",
    fails=("skill_invalid", "skill_exists", "profile_not_found", "caller_not_local"),
)
async def add(call: Call, given: AddSkill) -> SkillReply:
    """Copy a skill's folder into a profile."""
    folder = local_path(call, given.origin, given.folder)
    skills = Skills(call.engine.parts.home, await profile_of(call, given))
    return _reply(await asyncio.to_thread(skills.add, folder, replace=given.replace))


@operation(
    "skill delete",
    "wakeful skill delete release-notes --yes",
    fails=("skill_not_found", "profile_not_found"),
    confirm="Delete the skill {name}?",
)
async def delete(call: Call, given: NamedSkill) -> SkillReply:
    """Delete a profile's skill. Runs that are bound to it are blocked until it is added again."""
    skills = Skills(call.engine.parts.home, await profile_of(call, given))
    skill = await asyncio.to_thread(skills.find, given.name)
    await asyncio.to_thread(skills.delete, skill)
    return _reply(skill)


async def _in_reach(call: Call, given: InWorkspace) -> Skills:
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
    profile = await profile_of(call, given)
    return Skills(call.engine.parts.home, profile, workspace and absolute_path(workspace))


def _reply(skill: Skill) -> SkillReply:
    return SkillReply(skill=SkillView.of(skill, source=skill.location))

"""Profiles: separate identities, each with its own memory, skills and secrets."""

import asyncio
from datetime import datetime
from typing import Literal

from wakeful.agents.profiles import Profile, Profiles
from wakeful.domain import lifecycle
from wakeful.domain.choices import Short
from wakeful.domain.spec import DEFAULT_PROFILE
from wakeful.domain.task import Task
from wakeful.domain.types import Model, ModelName, Problem, option
from wakeful.errors import WakefulError
from wakeful.ledger.tables.task_filter import Filter
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.declare import Call, Paged, operation, page_of

_LONGEST_TEXT = 32_000
_MOST_NAMED = 20


class InProfile(Model):
    profile: Short | None = option("The profile (default: default, or a run's own).", "NAME")


async def profile_of(call: Call, given: InProfile) -> Profile:
    """The profile that the caller means, which must exist."""
    return await asyncio.to_thread(_profiles(call).find, call.profile(given.profile))


class NamedProfile(Model):
    name: Short = option("The profile's name.", "NAME", default=..., style="positional")


class CreateProfile(NamedProfile):
    persona: str | None = option(
        "Who the agent is, and how it speaks.", "TEXT", style="text", max_length=_LONGEST_TEXT
    )
    user_notes: str | None = option(
        "What it should always know about you.", "TEXT", style="text", max_length=_LONGEST_TEXT
    )
    model: ModelName | None = option("Its default model.", "PROVIDER:MODEL")


class UpdateProfile(CreateProfile):
    clear: list[Literal["persona", "user-notes", "model"]] | None = option(
        "Remove its persona, user-notes or model.", "FIELD"
    )


class ProfileView(Model):
    name: str
    folder: str
    model: str | None = None
    persona: str = ""
    user_notes: str = ""
    problem: Problem | None = None
    """Why its files cannot be used."""


class ProfileReply(Model):
    profile: ProfileView


class ProfileList(Model):
    items: list[ProfileView]
    next_cursor: str | None


@operation(
    "profile create",
    'wakeful profile create work --persona "You are a terse release manager."',
    fails=("profile_exists", "profile_invalid", "model_invalid"),
)
async def create(call: Call, given: CreateProfile) -> ProfileReply:
    """Make a profile, with no memories, skills or secrets."""
    profile = await asyncio.to_thread(_profiles(call).create, given.name)
    texts = {"persona": given.persona or "", "user_notes": given.user_notes or ""}
    await asyncio.to_thread(profile.change, model=given.model, **texts)
    return await _reply(profile)


@operation("profile list", "wakeful profile list", reads=True)
async def list_profiles(call: Call, given: Paged) -> ProfileList:
    """List the profiles, by name."""
    profiles = _profiles(call)
    views = await asyncio.to_thread(lambda: [_view(profiles.find(it)) for it in profiles.names()])
    return ProfileList(**page_of(views, given))


@operation("profile show", "wakeful profile show work", reads=True, fails=("profile_not_found",))
async def show(call: Call, given: NamedProfile) -> ProfileReply:
    """Show a profile, and the folder in which you can edit it."""
    return await _reply(await _find(call, given))


@operation(
    "profile update",
    "wakeful profile update default --user-notes-file me.md",
    fails=("profile_not_found", "model_invalid", "option_conflict"),
)
async def update(call: Call, given: UpdateProfile) -> ProfileReply:
    """Change a profile, with effect from the next run."""
    changes = given.model_dump(exclude={"name", "clear"}, exclude_none=True, by_alias=False)
    for flag in set(given.clear or ()):
        if (field := flag.replace("-", "_")) in changes:
            raise WakefulError("option_conflict", "--{flag} is both set and cleared.", flag=flag)
        changes[field] = ""
    if not changes:
        raise WakefulError("input_invalid", "Nothing to change. Give a flag, or --clear FIELD.")
    profile = await _find(call, given)
    await asyncio.to_thread(profile.change, **changes)
    return await _reply(profile)


@operation(
    "profile delete",
    "wakeful profile delete work --yes",
    fails=("profile_not_found", "profile_in_use"),
    confirm="Delete the profile {name}, with its memories, Things, skills and secrets?",
)
async def delete(call: Call, given: NamedProfile) -> ProfileReply:
    """Delete a profile that nothing uses, with its memories, Things, skills and secrets."""
    profile = await _find(call, given)
    if profile.name == DEFAULT_PROFILE:
        raise WakefulError("profile_in_use", "The default profile is built in, and has to stay.")

    def forget(tx: Transaction) -> None:
        _require_unused(tx, profile.name)
        tx.memories.delete_all(profile.name)
        tx.things.delete_all(profile.name)

    reply = await _reply(profile)
    await _delete_reviews(call, profile.name)
    await call.engine.ledger.write(forget)
    # The folder goes last, so that a later profile of this name can inherit nothing.
    await asyncio.to_thread(call.engine.parts.secrets.of(profile.name).delete_all)
    await asyncio.to_thread(_profiles(call).delete, profile)
    return reply


async def _delete_reviews(call: Call, profile: str) -> None:
    def read(tx: Reader) -> dict[str, str]:
        _require_unused(tx, profile)
        return tx.reviews.of_profile(profile)

    def make_ordinary(task: Task, now: datetime) -> None:
        lifecycle.stop(task, now)
        task.spec = task.spec.model_copy(update={"watch": None})

    for task_id in (await call.engine.ledger.read(read)).values():
        await call.engine.halt(task_id, make_ordinary)
        await call.engine.delete(task_id)


def _require_unused(tx: Reader, profile: str) -> None:
    tasks = tx.tasks.page(_MOST_NAMED, None, Filter(profile=profile, archived=True)).items
    users = [
        *(f"the task {task.spec.name!r} ({task.id})" for task in tasks if not task.spec.review),
        *(f"the agent {agent.name!r}" for agent in tx.agents.all() if agent.profile == profile),
        *(f"the session {it}" for it in tx.reviews.other_sessions(profile, _MOST_NAMED)),
    ]
    if users:
        raise WakefulError(
            "profile_in_use",
            "{profile} is used by {users}. Change that first.",
            profile=profile,
            users=", ".join(users[:_MOST_NAMED]),
        )


def _profiles(call: Call) -> Profiles:
    return Profiles(call.engine.parts.home)


async def _find(call: Call, given: NamedProfile) -> Profile:
    return await asyncio.to_thread(_profiles(call).find, given.name)


async def _reply(profile: Profile) -> ProfileReply:
    return ProfileReply(profile=await asyncio.to_thread(_view, profile))


def _view(it: Profile) -> ProfileView:
    try:
        return ProfileView.of(it, model=it.model, persona=it.persona, user_notes=it.user_notes)
    except WakefulError as error:
        return ProfileView.of(it, problem=Problem.of(error))

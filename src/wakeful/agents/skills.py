"""The skills that a profile and a workspace have between them."""

import os
import re
import shutil
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Literal

from wakeful.agents.documents import refuse_stray_link
from wakeful.agents.profiles import Profile, remove_folder
from wakeful.agents.skill_format import SKILL_FILE, files_of, read_skill
from wakeful.config.home import Home
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError, did_you_mean

Source = Literal["workspace", "profile"]

_IN_WORKSPACE = (".agents/skills", ".claude/skills")
_NAME = re.compile(r"\w[\w-]{0,63}")


@dataclass(frozen=True)
class Skill:
    name: str
    """That of its folder, which a malformed skill has too."""
    source: Source
    folder: str
    description: str = ""
    instructions: str = ""
    problem: Problem | None = None

    @property
    def path(self) -> str:
        return os.path.join(self.folder, SKILL_FILE)

    def own_files(self) -> list[str]:
        """Not those behind a link to another folder, whose names a run may have no right to."""
        inside = os.path.join(os.path.realpath(self.folder), "")
        return [
            file
            for file in files_of(self.folder)
            if os.path.realpath(os.path.dirname(inside + file)).startswith(inside)
            or os.sep not in file
        ]


class Skills:
    def __init__(self, home: Home, profile: Profile, workspace: str | None = None) -> None:
        self._home, self._profile, self._workspace = home, profile, workspace

    def all(self) -> list[Skill]:
        """By name. Of two with one name, the workspace's hides the profile's."""
        return [self._load(name, *place) for name, place in sorted(self._places().items())]

    def find(self, name: str) -> Skill:
        places = self._places()
        if name in places:
            return self._load(name, *places[name])
        raise WakefulError("skill_not_found", self.say_missing(name))

    def say_missing(self, name: str) -> str:
        where = (
            f" or in {os.path.join(self._workspace, _IN_WORKSPACE[0])}" if self._workspace else ""
        )
        fix = f" Add it with `wakeful skill add FOLDER --profile {self._profile.name}`."
        hint = did_you_mean(name, list(self._places())) or fix
        return f"There is no skill {name!r} in the profile {self._profile.name}{where}.{hint}"

    def add(self, folder: str, *, replace: bool) -> Skill:
        """Copy a skill into the profile, whole or not at all."""
        folder = os.path.normpath(folder).removesuffix(os.sep + SKILL_FILE)
        names = (read_skill(folder).name, os.path.basename(folder))
        if not (name := next(filter(_NAME.fullmatch, names), None)):
            raise WakefulError(
                "skill_invalid",
                "The name in {folder}/{skill_file} must be up to 64 letters, digits and -.",
                folder=folder,
                skill_file=SKILL_FILE,
            )
        target = os.path.join(self._profile.skills_folder, name)
        if os.path.lexists(target) and not replace:
            raise WakefulError(
                "skill_exists",
                "The profile has a skill named {name}. Add --replace to overwrite it.",
                name=name,
            )
        files = files_of(folder)
        os.makedirs(self._profile.skills_folder, mode=0o700, exist_ok=True)
        with TemporaryDirectory(dir=self._profile.skills_folder, prefix=".draft-") as scratch:
            draft = os.path.join(scratch, "new")
            for file in files:
                _copy(os.path.join(folder, file), os.path.join(draft, file))
            if os.path.lexists(target):
                os.rename(target, os.path.join(scratch, "old"))
            os.rename(draft, target)
        return self._load(name, "profile", target)

    def delete(self, skill: Skill) -> None:
        remove_folder(skill.folder)

    def _places(self) -> dict[str, tuple[Source, str]]:
        shelves: list[tuple[Source, str]] = [("profile", self._profile.skills_folder)]
        if self._workspace:
            shelves[:0] = [("workspace", os.path.join(self._workspace, it)) for it in _IN_WORKSPACE]
        return {
            name: (source, os.path.join(shelf, name))
            for source, shelf in reversed(shelves)
            for name in _folders_in(shelf)
        }

    def _load(self, name: str, source: Source, folder: str) -> Skill:
        try:
            if self._workspace and source == "workspace":
                path = os.path.join(folder, SKILL_FILE)
                refuse_stray_link(path, self._workspace, self._home.folder, "skill_invalid")
            text = read_skill(folder)
        except WakefulError as error:
            return Skill(name, source, folder, problem=Problem.of(error))
        return Skill(name, source, folder, text.description, text.instructions)


def _folders_in(shelf: str) -> list[str]:
    _, folders, _ = next(os.walk(shelf), ("", [], []))
    return [name for name in folders if name.isprintable() and not name.startswith(".")]


def _copy(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        shutil.copy(source, target)
    except PermissionError as error:
        raise WakefulError(
            "skill_invalid",
            "Cannot read {source}: {strerror}.",
            source=source,
            strerror=error.strerror,
        ) from None

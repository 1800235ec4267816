"""Skills: folders with a SKILL.md, in the Agent Skills format, of a profile or a workspace."""

import hashlib
import json
import os
import re
import shutil
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any, Literal

from wakeful.agents.profiles import Profile, cannot_read, read_document, refuse_stray_link
from wakeful.config.home import Home
from wakeful.domain.ids import digest
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError, did_you_mean

Location = Literal["workspace", "profile"]

_IN_WORKSPACE = (".agents/skills", ".claude/skills")
_NAME = re.compile(r"\w[\w-]{0,63}")
SKILL_FILE = "SKILL.md"
MOST_FILES = 2000
LARGEST_SKILL = 50 * 1024 * 1024
_LONGEST_DESCRIPTION = 1024
_LONGEST_FRONT_MATTER = 16 * 1024
# Using a skill makes some of these, which must not count as a change to it.
_IGNORED = {".git", ".venv", "node_modules", "__pycache__", ".DS_Store"}
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_UNQUOTED_VALUE = re.compile(r"""^([\w-]+:[ \t]+)([^\s"'|>].*(?:\n[ \t]+\S.*)*)""", re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    name: str
    """Its folder's name, so that a malformed skill has one too."""
    location: Location
    folder: str
    description: str = ""
    instructions: str = ""
    problem: Problem | None = None

    @property
    def path(self) -> str:
        return os.path.join(self.folder, SKILL_FILE)

    def own_files(self) -> list[str]:
        """Its files, except those in linked folders, whose names a run may have no right to see."""
        inside = os.path.join(os.path.realpath(self.folder), "")
        return [
            file
            for file in files_of(self.folder)
            if os.path.realpath(os.path.dirname(inside + file)).startswith(inside)
            or os.sep not in file
        ]


class Skills:
    """The skills of one profile, and of a workspace if one is given."""

    def __init__(self, home: Home, profile: Profile, workspace: str | None = None) -> None:
        self._home, self._profile, self._workspace = home, profile, workspace

    def all(self) -> list[Skill]:
        """Sorted by name. Of two with one name, the workspace's hides the profile's."""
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
            staged = os.path.join(scratch, "new")
            for file in files:
                _copy(os.path.join(folder, file), os.path.join(staged, file))
            if os.path.lexists(target):
                os.rename(target, os.path.join(scratch, "old"))
            os.rename(staged, target)
        return self._load(name, "profile", target)

    def _places(self) -> dict[str, tuple[Location, str]]:
        parents: list[tuple[Location, str]] = [("profile", self._profile.skills_folder)]
        if self._workspace:
            parents[:0] = [("workspace", os.path.join(self._workspace, it)) for it in _IN_WORKSPACE]
        return {
            name: (location, os.path.join(parent, name))
            for location, parent in reversed(parents)
            for _, names, _ in islice(os.walk(parent), 1)
            for name in names
            if name.isprintable() and not name.startswith(".")
        }

    def _load(self, name: str, location: Location, folder: str) -> Skill:
        try:
            if self._workspace and location == "workspace":
                path = os.path.join(folder, SKILL_FILE)
                refuse_stray_link(path, self._workspace, self._home.folder, "skill_invalid")
            text = read_skill(folder)
        except WakefulError as error:
            return Skill(name, location, folder, problem=Problem.of(error))
        return Skill(name, location, folder, text.description, text.instructions)


def _copy(original: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        shutil.copy(original, target)
    except PermissionError as error:
        raise cannot_read("skill_invalid", original, error) from None


@dataclass(frozen=True)
class SkillText:
    name: str
    description: str
    instructions: str


def read_skill(folder: str) -> SkillText:
    path = os.path.join(folder, SKILL_FILE)
    if not (text := read_document(path, "skill_invalid")):
        raise WakefulError(
            "skill_invalid",
            "{path} is missing or empty. A skill is a folder with that file in it.",
            path=path,
        )
    if not (found := _FRONT_MATTER.match(text)):
        raise WakefulError(
            "skill_invalid",
            "{path} must begin with a name and a description between two lines of ---.",
            path=path,
        )
    try:
        name, description = _name_and_description(found[1])
    except ValueError as error:
        raise WakefulError(
            "skill_invalid", "The front matter of {path} {fault}.", path=path, fault=str(error)
        ) from None
    return SkillText(name, description, text[found.end() :].strip())


def files_of(folder: str) -> list[str]:
    """The skill's files, as sorted relative paths."""
    files, size, seen = [], 0, 0
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = set(folders) - _IGNORED
        seen += len(folders) + len(names)
        for name in set(names) - _IGNORED:
            if os.path.isfile(path := os.path.join(parent, name)):
                files.append(path.removeprefix(os.path.join(folder, "")))
                size += os.path.getsize(path)
        if seen > MOST_FILES or size > LARGEST_SKILL:
            raise WakefulError(
                "skill_invalid",
                "{folder} holds over {files:,} files or {size} MiB. "
                "Keep the bulk outside the skill.",
                folder=folder,
                files=MOST_FILES,
                size=LARGEST_SKILL >> 20,
            )
    return sorted(files)


def digest_of(folder: str) -> str:
    """A digest of the names and contents of all the skill's files."""
    parts = []
    try:
        for name in files_of(folder):
            stat = os.stat(path := os.path.join(folder, name))
            version = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            parts.append((name, _file_digest(path, version)))
    except OSError as error:
        raise cannot_read("skill_invalid", error.filename, error) from None
    return digest(json.dumps(parts))


@lru_cache(2 * MOST_FILES)
def _file_digest(path: str, _version: tuple[int, ...]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(512)  # Each run lists every skill, and YAML is slow to parse.
def _name_and_description(front_matter: str) -> tuple[str, str]:
    if len(front_matter) > _LONGEST_FRONT_MATTER:
        raise ValueError(f"is over {_LONGEST_FRONT_MATTER // 1024} KiB. Shorten it")
    fields = _parse(front_matter.replace("\xa0", " "))  # Pasted from a web page.
    for key in ("name", "description"):
        if not (isinstance(fields, dict) and isinstance(it := fields.get(key), str) and it.strip()):
            raise ValueError(f"has no {key}. Add a line `{key}: …`")
    return fields["name"].strip(), " ".join(fields["description"].split())[:_LONGEST_DESCRIPTION]


def _parse(front_matter: str) -> Any:
    import yaml

    # `description: Use when: …` is not YAML, but it is common, and other agents take it.
    quoted = _UNQUOTED_VALUE.sub(
        lambda it: it[1] + "'" + it[2].replace("'", "''") + "'", front_matter
    )
    for text in (front_matter, quoted):
        try:
            return yaml.load(text, yaml.BaseLoader)  # It builds only text, lists and mappings.
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 2 if error.problem_mark else 1
            cause = f"{error.problem}, at line {line}"
        except (yaml.YAMLError, RecursionError):
            cause = "it holds a control character, or nests too deeply"
    raise ValueError(f"is not YAML: {cause}")

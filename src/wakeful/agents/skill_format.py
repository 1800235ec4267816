"""One skill in the Agent Skills format: a folder with a SKILL.md."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from wakeful.agents.documents import read_document
from wakeful.domain.ids import digest
from wakeful.errors import WakefulError

SKILL_FILE = "SKILL.md"
MOST_FILES = 2000
LARGEST_SKILL = 50 * 1024 * 1024
_LONGEST_DESCRIPTION = 1024
_LONGEST_FRONT_MATTER = 16 * 1024
# Using a skill makes some of these, which must not count as a change to it.
_LITTER = {".git", ".venv", "node_modules", "__pycache__", ".DS_Store"}
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_UNQUOTED_VALUE = re.compile(r"""^([\w-]+:[ \t]+)([^\s"'|>].*(?:\n[ \t]+\S.*)*)""", re.MULTILINE)


@dataclass(frozen=True)
class SkillText:
    name: str
    description: str
    instructions: str


def read_skill(folder: str) -> SkillText:
    path = os.path.join(folder, SKILL_FILE)
    if not (text := read_document(path, "skill_invalid")):
        raise _invalid(f"{path} is missing or empty. A skill is a folder with that file in it.")
    if not (found := _FRONT_MATTER.match(text)):
        raise _invalid(f"{path} must begin with a name and a description between two lines of ---.")
    try:
        name, description = _heading(found[1])
    except ValueError as error:
        raise _invalid(f"The front matter of {path} {error}.") from None
    return SkillText(name, description, text[found.end() :].strip())


def files_of(folder: str) -> list[str]:
    """The skill's files, as sorted relative paths."""
    files, size, seen = [], 0, 0
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = set(folders) - _LITTER
        seen += len(folders) + len(names)
        for name in set(names) - _LITTER:
            if os.path.isfile(path := os.path.join(parent, name)):
                files.append(path.removeprefix(os.path.join(folder, "")))
                size += os.path.getsize(path)
        if seen > MOST_FILES or size > LARGEST_SKILL:
            raise _invalid(
                f"{folder} holds over {MOST_FILES:,} files or {LARGEST_SKILL >> 20} MiB. "
                "Keep the bulk outside the skill."
            )
    return sorted(files)


def digest_of(folder: str) -> str:
    """Changes when any of the skill's files does."""
    parts = []
    try:
        for name in files_of(folder):
            stat = os.stat(path := os.path.join(folder, name))
            version = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            parts.append((name, _file_digest(path, version)))
    except OSError as error:
        raise _invalid(f"Cannot read {error.filename}: {error.strerror}.") from None
    return digest(json.dumps(parts))


@lru_cache(2 * MOST_FILES)
def _file_digest(path: str, _version: tuple[int, ...]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(512)  # Each run lists every skill, and YAML is slow to parse.
def _heading(front_matter: str) -> tuple[str, str]:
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


def _invalid(message: str) -> WakefulError:
    return WakefulError("skill_invalid", message)

"""Changing one passage of a profile's notes or of a skill, and changing it back."""

import os
import threading
from dataclasses import dataclass
from pathlib import Path

from wakeful.agents.documents import LARGEST_DOCUMENT, read_document
from wakeful.agents.profiles import Profiles
from wakeful.agents.skills import Skills
from wakeful.config.home import Home, write_private
from wakeful.errors import WakefulError

_editing = threading.Lock()


@dataclass(frozen=True)
class Document:
    path: str
    heading: str
    """A skill's front matter, which can grant tools to some agents and so is never edited."""
    body: str


def open_document(home: Home, profile_name: str, skill_name: str | None) -> Document:
    """The skill's instructions, or else the profile's notes."""
    profile = Profiles(home).find(profile_name)
    if skill_name is None:
        path, heading, body = profile.user_notes_path, "", profile.user_notes
    else:
        skill = Skills(home, profile).find(skill_name)
        if skill.problem:
            raise WakefulError(skill.problem.code, skill.problem.message)
        path, body = skill.path, skill.instructions
        heading = read_document(path, "skill_invalid").removesuffix(body)
        heading += "" if body else "\n\n"
    if not Path(path).resolve().is_relative_to(Path(profile.folder).resolve()):
        raise WakefulError("forbidden", f"{path} is linked from elsewhere, so no review edits it.")
    return Document(path, heading, body)


def change(home: Home, profile: str, skill: str | None, old: str | None, new: str) -> None:
    """With no `old`, `new` is added at the end."""
    with _editing:
        document = open_document(home, profile, skill)
        if old and document.body.count(old) != 1:
            raise WakefulError("input_invalid", "`old` must occur exactly once. Copy it exactly.")
        body = document.body.replace(old, new) if old else f"{document.body}\n\n{new}".strip()
        if body.count(new) != 1:  # An undo could not tell which one is the review's.
            raise WakefulError("input_invalid", "The text already has the words of `new`.")
        _save(document, body)


def change_back(home: Home, profile: str, skill: str | None, old: str | None, new: str) -> bool:
    """False if the passage has been edited since. Edits around it are kept."""
    with _editing:
        document = open_document(home, profile, skill)
        restored_by_hand = old is not None and new in old and old in document.body
        if document.body.count(new) != 1 or restored_by_hand:
            return False
        above, _, below = document.body.partition(new)
        if old is None and below[:1].strip("\n"):  # Its last line has been carried on.
            return False
        _save(document, above + old + below if old else above.removesuffix("\n\n") + below)
        return True


def _save(document: Document, body: str) -> None:
    text = f"{document.heading}{body.strip()}\n"
    if len(text.encode(errors="replace")) > LARGEST_DOCUMENT:
        raise WakefulError("input_invalid", f"{document.path} is as long as it may be.")
    try:
        os.makedirs(os.path.dirname(document.path), mode=0o700, exist_ok=True)
        write_private(document.path, text)
    except OSError as error:
        message = f"Cannot write {document.path}: {error.strerror}."
        raise WakefulError("system_error", message) from None

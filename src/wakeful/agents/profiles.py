"""Profiles, which are folders in the home, and reading the text that people write for agents."""

import os
import re
import shutil
import tomllib
from dataclasses import dataclass

from wakeful.config.home import Home, write_private
from wakeful.domain.spec import DEFAULT_PROFILE
from wakeful.domain.types import model_name
from wakeful.errors import WakefulError, did_you_mean

_NAME = re.compile(r"\w[\w-]{0,49}")
_PERSONA, _USER_NOTES, _SETTINGS = "persona.md", "user.md", "profile.toml"
LARGEST_DOCUMENT = 256 * 1024


def read_document(path: str, code: str) -> str:
    """The file's text, or nothing if there is no such file. A bad one is refused with `code`."""
    if not os.path.isfile(path):
        return ""
    try:
        if os.path.getsize(path) > LARGEST_DOCUMENT:
            limit = f"{LARGEST_DOCUMENT // 1024} KiB"
            raise WakefulError(
                code,
                "{path} is over {limit}. Move the bulk to other files.",
                path=path,
                limit=limit,
            )
        with open(path, encoding="utf-8-sig") as file:
            if "\0" not in (text := file.read()):
                return text.strip()
    except OSError as error:
        raise cannot_read(code, path, error) from None
    except UnicodeError:
        pass
    raise WakefulError(code, "{path} is not UTF-8 text. Save it as UTF-8.", path=path)


def cannot_read(code: str, path: str, error: OSError) -> WakefulError:
    return WakefulError(code, "Cannot read {path}: {strerror}.", path=path, strerror=error.strerror)


def refuse_stray_link(path: str, workspace: str, home: str, code: str) -> None:
    """Refuse a link that leads into the home, or out of the workspace to anything but Markdown.

    A run can write links in its workspace, and the host reads with the owner's rights.
    """
    target = os.path.realpath(path)
    if _is_in(target, home):  # Which may itself be in the workspace.
        allowed = _is_in(target, workspace) and _is_in(os.path.realpath(workspace), home)
    else:
        allowed = _is_in(target, workspace) or target.lower().endswith(".md")
    if not allowed:
        raise WakefulError(
            code,
            "{path} links to {target}, which a run may not be given. Copy the text instead.",
            path=path,
            target=target,
        )


def _is_in(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(os.path.realpath(folder), ""))


@dataclass(frozen=True)
class Profile:
    """Each property reads its file afresh, and raises `profile_invalid` for a bad one."""

    name: str
    folder: str

    @property
    def skills_folder(self) -> str:
        return os.path.join(self.folder, "skills")

    @property
    def user_notes_path(self) -> str:
        return os.path.join(self.folder, _USER_NOTES)

    @property
    def persona(self) -> str:
        return self._read(_PERSONA)

    @property
    def user_notes(self) -> str:
        return self._read(_USER_NOTES)

    @property
    def model(self) -> str | None:
        text = self._read(_SETTINGS)
        try:
            settings = tomllib.loads(text)
            if unknown := settings.keys() - {"model"}:
                raise ValueError(f"{min(unknown)} is not a setting of a profile")
            return model_name(str(settings["model"])) if settings else None
        except ValueError as error:
            raise WakefulError(
                "profile_invalid",
                '{folder}: {why}. It may hold one line: model = "provider:model".',
                folder=os.path.join(self.folder, _SETTINGS),
                why=str(error).rstrip("."),
            ) from None

    def change(
        self, *, persona: str | None = None, user_notes: str | None = None, model: str | None = None
    ) -> None:
        """Write the profile's files. None keeps one as it is, and an empty text removes it."""
        import tomlkit

        os.makedirs(self.folder, mode=0o700, exist_ok=True)
        settings = model and tomlkit.dumps({"model": model})
        for name, text in ((_PERSONA, persona), (_USER_NOTES, user_notes), (_SETTINGS, settings)):
            if text is not None:
                write_private(os.path.join(self.folder, name), text)

    def _read(self, name: str) -> str:
        return read_document(os.path.join(self.folder, name), "profile_invalid")


class Profiles:
    def __init__(self, home: Home) -> None:
        self._folder = home.path("profiles")

    def names(self) -> list[str]:
        found = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return [DEFAULT_PROFILE, *sorted(filter(self._exists, set(found) - {DEFAULT_PROFILE}))]

    def find(self, name: str) -> Profile:
        name = name.strip().lower()
        if self._exists(name):
            return self._profile(name)
        hint = did_you_mean(name, self.names()) or " Make it with `wakeful profile create NAME`."
        raise WakefulError(
            "profile_not_found", "No profile is named {name!r}.{hint}", name=name, hint=hint
        )

    def create(self, name: str) -> Profile:
        name = name.strip().lower()
        if not _NAME.fullmatch(name):
            raise WakefulError(
                "profile_invalid", "A profile's name is up to 50 letters, digits, _ and -."
            )
        if self._exists(name):
            raise WakefulError(
                "profile_exists",
                "The profile {name} exists. Change it with `wakeful profile update {name}`.",
                name=name,
            )
        profile = self._profile(name)
        os.makedirs(profile.skills_folder, mode=0o700)
        return profile

    def _exists(self, name: str) -> bool:
        if name == DEFAULT_PROFILE:
            return True
        well_named = bool(_NAME.fullmatch(name)) and name == name.lower()
        return well_named and os.path.isdir(self._profile(name).folder)

    def _profile(self, name: str) -> Profile:
        return Profile(name, os.path.join(self._folder, name))


def remove_folder(path: str) -> None:
    """Delete a folder. If it is a link, delete only the link."""
    if os.path.islink(path):
        os.unlink(path)
    else:
        shutil.rmtree(path)

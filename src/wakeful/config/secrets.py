"""Named secrets: one private file each, and another for the hosts that it is bound to."""

import os
from collections.abc import Sequence
from pathlib import Path

from wakeful.config.home import Home, write_private
from wakeful.config.masking import SHORTEST_SECRET
from wakeful.domain.secret_hosts import Binding, fits_a_header
from wakeful.domain.spec import DEFAULT_PROFILE
from wakeful.domain.types import VARIABLE_NAME
from wakeful.errors import WakefulError, did_you_mean, msg

LONGEST_SECRET = 32 * 1024
_PROFILE_FOLDER = "profile."  # No secret's name has a dot.


class Secrets:
    """One profile's secrets."""

    def __init__(self, home: Home, profile: str = DEFAULT_PROFILE) -> None:
        self._home = home
        self._root = self._folder = Path(home.path("secrets"))
        self.profile = profile
        if profile != DEFAULT_PROFILE:
            # Kept out of the profile's folder, which people may share and runs may read from.
            self._folder = self._root / f"{_PROFILE_FOLDER}{profile}"

    def of(self, profile: str) -> "Secrets":
        return Secrets(self._home, profile)

    def every_value(self) -> list[str]:
        """The values of all profiles' secrets, for masking."""
        found = os.listdir(self._root) if self._root.is_dir() else []
        others = [n.removeprefix(_PROFILE_FOLDER) for n in found if n.startswith(_PROFILE_FOLDER)]
        profiles = [DEFAULT_PROFILE, *others] if found else []
        return [value for profile in profiles for value in self.of(profile).all().values()]

    def names(self) -> list[str]:
        found = os.listdir(self._folder) if self._folder.is_dir() else []
        return sorted(filter(VARIABLE_NAME.fullmatch, found))

    def all(self) -> dict[str, str]:
        return {name: value for name in self.names() if (value := self._read(name))}

    def credential(self, name: str) -> str | None:
        """A key that the host itself uses: a secret, or else one of its environment variables."""
        return self._read(name) or os.environ.get(name) or None

    def binding(self, name: str) -> Binding:
        if (chosen := self.chosen_hosts(name)) is not None:
            return Binding(chosen, profile=self.profile)
        return Binding.usual(name, self._read(name) or "", self.profile)

    def chosen_hosts(self, name: str) -> tuple[str, ...] | None:
        """None if the owner made no choice."""
        if not VARIABLE_NAME.fullmatch(name):
            return None
        try:
            return tuple(self._hosts_file(name).read_text(errors="replace").split())
        except FileNotFoundError:
            return None

    def require_usable_at(self, name: str, url: str, sender: str) -> None:
        """Check an address that the owner configured. Only hosts that the owner chose limit it."""
        Binding(self.chosen_hosts(name) or (), profile=self.profile).require(name, url, sender)

    def set(self, name: str, value: str, only_at: Sequence[str] | None = None) -> None:
        """Without `only_at` the bound hosts stay. An empty `only_at` makes the secret readable.

        With `only_at`, an empty value leaves the stored one.
        """
        if not value and only_at is not None and not (value := self._read(name) or ""):
            raise WakefulError(
                "secret_invalid", "{name!r} is not set yet, so give its value too.", name=name
            )
        if not VARIABLE_NAME.fullmatch(name):
            raise WakefulError(
                "secret_invalid",
                "A secret's name is an environment variable's: letters, digits and underscores.",
            )
        if "\0" in value or not SHORTEST_SECRET <= len(value.encode()) <= LONGEST_SECRET:
            raise WakefulError(
                "secret_invalid",
                "A secret is text of {shortest_secret} to {longest_secret} bytes. A shorter one "
                "cannot be masked in output; give such a value with {--env}.",
                shortest_secret=SHORTEST_SECRET,
                longest_secret=LONGEST_SECRET,
            )
        if (self.chosen_hosts(name) if only_at is None else only_at) and not fits_a_header(value):
            raise WakefulError(
                "secret_invalid",
                msg(
                    "A secret that is bound to hosts is sent in an HTTP header, so it must be one "
                    "line of text. Give {--readable} for any other, such as a private key."
                ),
            )
        for folder in (self._root, self._folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        if only_at is not None:  # First, so that a new secret is never unbound.
            write_private(str(self._hosts_file(name)), "".join(f"{it}\n" for it in only_at))
        write_private(str(self._folder / name), value)

    def delete(self, name: str) -> None:
        if name not in (names := self.names()):
            hint = did_you_mean(name, names) or " See `wakeful secret list`."
            raise WakefulError(
                "secret_not_found", "No secret is named {name!r}.{hint}", name=name, hint=hint
            )
        (self._folder / name).unlink()
        self._hosts_file(name).unlink(missing_ok=True)

    def delete_all(self) -> None:
        for name in self.names():
            self.delete(name)

    def _hosts_file(self, name: str) -> Path:
        return self._folder / f".{name}.hosts"

    def _read(self, name: str) -> str | None:
        if not VARIABLE_NAME.fullmatch(name):
            return None
        try:
            return (self._folder / name).read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return None

"""Named secrets, one private file each."""

import os
from pathlib import Path

from wakeful.config.home import Home, write_private
from wakeful.config.masking import SHORTEST_SECRET
from wakeful.domain.types import VARIABLE_NAME
from wakeful.errors import WakefulError, did_you_mean

LONGEST_SECRET = 32 * 1024


class Secrets:
    def __init__(self, home: Home) -> None:
        self._folder = Path(home.path("secrets"))

    def names(self) -> list[str]:
        found = os.listdir(self._folder) if self._folder.is_dir() else []
        return sorted(filter(VARIABLE_NAME.fullmatch, found))

    def all(self) -> dict[str, str]:
        return {name: value for name in self.names() if (value := self._read(name))}

    def credential(self, name: str) -> str | None:
        """A key that the host itself uses: a secret, or else one of its environment variables."""
        return self._read(name) or os.environ.get(name) or None

    def set(self, name: str, value: str) -> None:
        if not VARIABLE_NAME.fullmatch(name):
            raise WakefulError(
                "secret_invalid",
                "A secret's name is an environment variable's: letters, digits and underscores.",
            )
        if "\0" in value or not SHORTEST_SECRET <= len(value.encode()) <= LONGEST_SECRET:
            raise WakefulError(
                "secret_invalid",
                f"A secret is text of {SHORTEST_SECRET} to {LONGEST_SECRET} bytes. A shorter one "
                "cannot be masked in output; give such a value with --env.",
            )
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_private(str(self._folder / name), value)

    def delete(self, name: str) -> None:
        if name not in (names := self.names()):
            hint = did_you_mean(name, names) or " See `wakeful secret list`."
            raise WakefulError("secret_not_found", f"No secret is named {name!r}.{hint}")
        (self._folder / name).unlink()

    def _read(self, name: str) -> str | None:
        if not VARIABLE_NAME.fullmatch(name):
            return None
        try:
            return (self._folder / name).read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return None

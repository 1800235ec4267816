"""--watch-header lines, and the secrets that they name."""

import re
from collections.abc import Mapping

from wakeful.activation.watcher import invalid
from wakeful.domain.trigger import SECRET_REFERENCE, CheckFailed, Watch
from wakeful.errors import msg

_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def parse_headers(watch: Watch) -> dict[str, str]:
    """A refusal gives the header's number and not its text, which may hold a token."""
    headers: dict[str, str] = {}
    for number, line in enumerate(watch.headers, 1):
        name, colon, value = line.partition(":")
        if not colon or not _NAME.fullmatch(name) or _CONTROL.search(value):
            raise invalid(
                msg(
                    "Write {--watch-header} number {number} as 'Name: value', on one line.",
                    number=number,
                )
            )
        if "${" in SECRET_REFERENCE.sub("", value):
            raise invalid(msg("In the header {name}, name a secret as ${{NAME}}.", name=name))
        if name.lower() in headers:
            raise invalid(
                msg("The header {name} is given twice. Join its values in one.", name=name)
            )
        headers[name.lower()] = value.strip()
    return headers


def fill_headers(watch: Watch, secrets: Mapping[str, str]) -> dict[str, str]:
    def secret(reference: re.Match[str]) -> str:
        name = reference[1]
        value = secrets.get(name, "").strip()
        if not value or _CONTROL.search(value):
            raise CheckFailed(
                "watch_secret_invalid",
                msg(
                    "A header needs the secret {name}, as one line. Run: wakeful secret set {name}",
                    name=name,
                ),
            )
        return value

    return {name: SECRET_REFERENCE.sub(secret, text) for name, text in parse_headers(watch).items()}

"""Where the caller is, which a task takes its workspace, PATH and zone from."""

import os

from wakeful.errors import WakefulError, msg


def origin(*, reading: bool, with_zone: bool) -> dict[str, str | None]:
    try:
        folder = os.getcwd()
    except FileNotFoundError:
        folder = None
    return {
        "machine": os.uname().nodename,
        "folder": folder,
        "home": os.path.realpath(os.path.expanduser("~")),
        "path": None if reading else os.environ.get("PATH"),
        "zone": _zone() if with_zone and not reading else None,
    }


def _zone() -> str | None:
    from tzlocal import get_localzone_name

    try:
        return get_localzone_name()
    except LookupError as error:
        message = msg("The local zone is unclear; give {--tz}. {why}", why=error)
        raise WakefulError("zone_unknown", message, field="tz") from None

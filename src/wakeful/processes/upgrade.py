"""Detects that the installed package, from which children start, is not the running version."""

import logging
import re
from pathlib import Path

import wakeful

log = logging.getLogger(__name__)


def installed_version() -> str | None:
    """None while an installer has the package half replaced."""
    try:
        found = re.search(r'__version__ = "(.+)"', Path(wakeful.__file__).read_text("utf-8"))
    except OSError:
        return None
    return found[1] if found else None


def say_upgrade(installed: str | None) -> list[str]:
    if installed == wakeful.__version__:
        return []
    return [
        f"The host is version {wakeful.__version__}, but {installed or 'no whole version'} is "
        "installed now. Run `wakeful host restart --drain`."
    ]


def require_compatible_child() -> None:
    """Releases that differ only in their third number keep the messages of host and child."""
    installed = installed_version()
    for warning in say_upgrade(installed):
        if (installed or "").split(".")[:2] != wakeful.__version__.split(".")[:2]:
            raise ChildProcessError(warning)
        log.warning(warning)

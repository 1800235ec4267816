"""What a confined run may touch, and how the operating system holds it to that."""

import sys
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The tool child imports this package, and must stay quick to load.
    from wakeful.domain.types import Problem


def availability() -> "Problem | None":
    """Why this machine cannot confine a command, with the fix."""
    from wakeful.domain.types import Problem

    if (lack := _lack()) is None:
        return None
    message = f"{lack}, or choose --permission-mode full to work without a sandbox."
    return Problem(code="sandbox_unavailable", message=f"There is no sandbox: {message}")


@cache
def _lack() -> str | None:
    enforcer = {"linux": "linux", "darwin": "seatbelt"}.get(sys.platform)
    if enforcer is None:
        return f"Wakeful has none for {sys.platform}. Run the host on Linux or macOS"
    lack: str | None = import_module(f"{__name__}.kernel.{enforcer}").lack()
    return lack

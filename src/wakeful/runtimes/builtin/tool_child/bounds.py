"""The run's policy, which the file tools check so as to name the flag that opens a path."""

from contextvars import ContextVar
from pathlib import Path

from wakeful.sandbox.policy import Policy

policy: ContextVar[Policy | None] = ContextVar("policy", default=None)


def permitted(path: str | Path, *, write: bool = False) -> Path:
    file = Path(path).expanduser()
    if bounds := policy.get():
        bounds.require(str(file), write=write)
    return file

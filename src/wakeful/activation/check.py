"""One check: what it is given, and what comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from wakeful.activation.confinement import Confinement
from wakeful.config.masking import Masker
from wakeful.domain.connections import Connection
from wakeful.domain.trigger import CheckCause, Checkpoint, Trigger, Watch
from wakeful.domain.verdict import Verdict
from wakeful.sandbox.policy import Policy


@dataclass(frozen=True, kw_only=True)
class Check:
    source: Trigger | Watch
    task_id: str
    cause: CheckCause
    scheduled_at: datetime | None
    checked_at: datetime
    checkpoint: Checkpoint
    workspace: str
    env: Mapping[str, str] = field(repr=False)
    """The whole environment of a program that the check runs."""
    secrets: Mapping[str, str] = field(repr=False)
    """The values of `Watch.secret_names`."""
    mask: Masker
    folder: Path
    """Private to this task's watch. It is made when first needed."""
    policy: Policy | None = None
    """Which files it may see, if it is confined."""
    confinement: Confinement | None = None
    """Where it starts programs and what it may reach. --on-file, which does neither, has none."""


@dataclass(frozen=True)
class Checked:
    verdict: Verdict
    invocation_id: str
    duration_ms: int
    exit_code: int | None
    """None for a watch."""
    stderr_tail: str
    reading: str | None = None
    """What a watch saw, masked and cut to fit. None if it could tell that nothing had changed
    without reading, which a test never does."""
    connections: list[Connection] = field(default_factory=list)
    """The hosts that a confined check reached or was refused."""

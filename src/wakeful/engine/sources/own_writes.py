"""Telling a run's own changes to files from other people's. No system says who wrote a file."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wakeful.domain.spec import TaskSpec
from wakeful.processes.activity import Activity

_LARGEST_SCRIPT = 256 * 1024
_SCRIPTS = (".sh", ".py", ".js", ".mjs", ".ts", ".rb", ".pl")
_WORD = re.compile(r"[^\W\d_]+")


def changed_while_waiting(files: Iterable[str], since: float, activity: Activity) -> bool:
    """Whether a file changed while all of the run's processes slept, so not by the run."""
    for path in files:
        with suppress(OSError):
            changed_at = os.stat(path).st_ctime
            if changed_at > since and not activity.was_busy_at(changed_at):
                return True
    return not activity.busy


def added_unnamed(added: Iterable[str], spec: TaskSpec, also_said: Iterable[str]) -> bool:
    """Whether a file was added that the run never named, so probably not by the run."""
    commands = f"{spec.script or ''} {spec.verify or ''}"
    said = [commands, *also_said]
    for word in commands.split():
        script = Path(spec.workspace, word.strip("'\";"))
        with suppress(OSError):
            runnable = script.suffix in _SCRIPTS or os.access(script, os.X_OK)
            if runnable and script.is_file() and script.stat().st_size <= _LARGEST_SCRIPT:
                said.append(script.read_text(errors="replace"))
    known = set(_WORD.findall(" ".join(said)))
    return any(known.isdisjoint(_WORD.findall(Path(path).stem)[:1]) for path in added)

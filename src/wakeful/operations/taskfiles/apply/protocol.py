"""The input and output of `apply`, and the uploads that span several requests."""

import asyncio
from typing import Any, Literal

from wakeful.domain.choices import Origin
from wakeful.domain.task import TaskStatus
from wakeful.domain.types import FilePath, Model, Short, new_id, option
from wakeful.errors import WakefulError

_UPLOAD_TIMEOUT = 120  # Seconds between two requests.
_MOST_UPLOADS = 8
Action = Literal["create", "update", "unchanged", "prune", "orphan"]


def _switch(help: str) -> Any:
    return option(help, default=False, style="switch")


class Apply(Model):
    path: FilePath = option(
        "A task file, or a folder of them.", "PATH", default=..., style="folder"
    )
    dry_run: bool = _switch("Show the difference, and change nothing.")
    prune: bool = _switch("Archive the tasks that came from PATH, and whose files are gone.")
    allow_empty: bool = _switch("Go on though the folder is gone or empty, so as to prune all.")
    adopt: bool = _switch("Take over tasks from elsewhere that have the files' names.")
    approve: bool = _switch("Accept files that a sandboxed run may have written.")
    files: dict[FilePath, str] | None = option(
        "Each file's text, by its absolute path (default: the host reads PATH on its own disk)."
    )
    more: bool = _switch("More files follow, so only keep these and give an `upload`.")
    upload: Short | None = option("What the request before this one gave.")
    origin: Origin | None = None


class FieldChange(Model):
    field: str
    before: str | None
    after: str | None


class AppliedTask(Model):
    id: str | None
    """None for a task that a dry run would create."""
    name: str
    file: str
    action: Action
    status: TaskStatus
    schedule: str | None = None
    """In words, for a task that is new."""
    changes: list[FieldChange] = []
    notes: list[str] = []
    warnings: list[str] = []


class Applied(Model):
    path: str
    dry_run: bool
    changed: bool = False
    counts: dict[str, int] = {}
    items: list[AppliedTask] = []
    ignored: list[str] = []
    """Markdown files with no front matter."""
    warnings: list[str] = []
    upload: str | None = None
    unchecked: int = 0
    """The upload's files that are not checked yet. `more` with empty `files` checks some."""


class Uploads:
    """Holds the plan of each unfinished upload until its next request."""

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[tuple[str, str], object, asyncio.TimerHandle]] = {}

    def keep(self, plan: object, root: str, actor: str) -> str:
        """Gives the id that the next request must name."""
        if len(self._waiting) == _MOST_UPLOADS:
            self._waiting.pop(next(iter(self._waiting)))[2].cancel()
        upload = new_id("upload")
        timer = asyncio.get_running_loop().call_later(_UPLOAD_TIMEOUT, self._waiting.pop, upload)
        self._waiting[upload] = (root, actor), plan, timer
        return upload

    def take(self, upload: str, root: str, actor: str) -> object:
        if upload not in self._waiting or self._waiting[upload][0] != (root, actor):
            raise WakefulError(
                "upload_not_found",
                "The host no longer has the earlier files, and stored nothing. Apply again.",
            )
        _, plan, timer = self._waiting.pop(upload)
        timer.cancel()
        return plan

"""Making the tasks agree with their files. The steps, in `apply/`, load on first use."""

from typing import Any, Literal

from wakeful.domain.choices import FilePath, Origin, Short
from wakeful.domain.task import TaskStatus
from wakeful.domain.types import Model, option
from wakeful.operations.declare import Call, operation
from wakeful.operations.tasks.authoring import BAD_CHOICES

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
    """A task that a dry run would create has none."""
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
    """Of the files in an upload. A request with `more` and empty `files` checks some."""


@operation(
    "apply",
    "wakeful apply tasks/ --prune --dry-run",
    fails=(
        *("file_unreadable", "task_file_invalid", "not_a_task_file", "no_task_files"),
        *("task_file_too_large", "too_many_files", "name_duplicate", "name_taken"),
        *("file_unapproved", "changed_meanwhile", "activation_pending", *BAD_CHOICES),
    ),
    slow=True,
)
async def apply(call: Call, given: Apply) -> Applied:
    """Make the tasks agree with a task file, or a folder of them.

    A task file is Markdown: its front matter has the flags of `task add` as keys, and its body is
    the prompt. Either every file is applied or none is, and applying again changes nothing.
    """
    from wakeful.operations.taskfiles.apply.steps import apply_files

    return await apply_files(call, given)

"""Finding the task or run that a caller named."""

import unicodedata

from wakeful.domain.run import Run
from wakeful.domain.task import Task
from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Books


def find_task(books: Books, reference: str) -> Task:
    """By id, or by a name that only one task has."""
    reference = unicodedata.normalize("NFC", " ".join(reference.split()))
    if task := books.tasks.get(reference):
        return task
    named = books.tasks.named(reference)
    if len(named) == 1:
        return named[0]
    if named:
        ids = ", ".join(f"{task.id} ({task.status})" for task in named)
        raise WakefulError(
            "task_ambiguous", f"Several tasks are named {reference!r}. Use an id: {ids}."
        )
    alike = books.tasks.page(1, text=reference, archived=True).items if reference else []
    hint = f"Did you mean {alike[0].spec.name!r}?" if alike else "See `wakeful task list --all`."
    raise WakefulError("task_not_found", f"No task has the id or name {reference!r}. {hint}")


def find_run(books: Books, run_id: str) -> Run:
    if run := books.runs.get(run_id.strip()):
        return run
    raise WakefulError("run_not_found", f"No run has the id {run_id!r}. See `wakeful task runs`.")

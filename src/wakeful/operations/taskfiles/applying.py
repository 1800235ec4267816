"""The `apply` operation. Its steps, in `apply/`, load YAML and so are imported on first use."""

from wakeful.operations.declare import Call, operation
from wakeful.operations.taskfiles.apply.protocol import Applied, Apply, Uploads
from wakeful.operations.taskfiles.batches import Batches
from wakeful.operations.tasks.authoring import BAD_CHOICES
from wakeful.operations.tasks.receipt import TaskWarnings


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
async def apply(
    call: Call, given: Apply, batches: Batches, uploads: Uploads, warnings: TaskWarnings
) -> Applied:
    """Make the tasks agree with a task file, or a folder of them.

    A task file is Markdown: its front matter has the flags of `task add` as keys, and its body is
    the prompt. Either every file is applied or none is, and applying again changes nothing.
    """
    from wakeful.operations.taskfiles.apply.steps import apply_files

    return await apply_files(call, given, batches, uploads, warnings)

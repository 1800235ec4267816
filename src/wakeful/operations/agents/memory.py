"""What agents remember: facts for a profile, and a notebook for each task."""

from typing import ClassVar

from wakeful.agents.memories import LONGEST_MEMORY, clean_fact, find_memory, reword
from wakeful.domain.types import Model, Short, argument, option
from wakeful.engine.lookup import find_task
from wakeful.errors import WakefulError
from wakeful.ledger.tables.memories import Memory
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.declare import Call, InProfile, Listing, Paged, operation

LONGEST_NOTEBOOK = 4000
_MOST_FOUND = 200  # The same for every page, so that the ranking is too.
_BAD_FACT = ("memory_empty", "memory_too_large")


class Fact(InProfile):
    text: str = argument(
        f"One fact that makes sense alone, in up to {LONGEST_MEMORY:,} characters.", "TEXT"
    )


class NamedMemory(InProfile):
    id: Short = argument("The memory's id.", "ID")


class UpdateMemory(Fact, NamedMemory):
    pass


class ListMemories(Paged, InProfile):
    pass


class SearchMemories(Paged, InProfile):
    query: str = argument("Words to look for.", "WORDS")


class MemoryReply(Model):
    memory: Memory
    changed: bool = True


class MemoryList(Listing):
    items: list[Memory]


@operation("memory add", '"Invoices go to Mei."', for_runs=True, fails=_BAD_FACT)
def add(call: Call, given: Fact, tx: Transaction) -> MemoryReply:
    """Remember a lasting fact, for all of the profile's later runs.

    A fact that is already there is not added again. To correct one, use `memory update`.
    """
    profile, text = call.find_profile(given).name, clean_fact(call.mask_if_run(given.text))
    if known := tx.memories.saying(profile, text):
        return MemoryReply(memory=known, changed=False)
    return MemoryReply(memory=tx.memories.add(profile, text, call.task_id, call.now()))


@operation("memory list", reads=True, for_runs=True)
def list_memories(call: Call, given: ListMemories, tx: Reader) -> MemoryList:
    """List the profile's memories, newest first."""
    profile = call.find_profile(given).name
    page = tx.memories.page(profile, given.limit, given.cursor)
    return MemoryList.of_page(page)


@operation("memory search", '"invoice address"', reads=True, for_runs=True)
def search(call: Call, given: SearchMemories, tx: Reader) -> MemoryList:
    """Find memories that have any of the words: the best 200, best first."""
    profile = call.find_profile(given).name
    found = tx.memories.relevant(profile, given.query, _MOST_FOUND)
    return MemoryList.of_list(found, given)


@operation(
    "memory update",
    'mem_7b01c9e4a2f6 "Invoices go to Ana."',
    for_runs=True,
    fails=("memory_not_found", "memory_exists", *_BAD_FACT),
)
def update(call: Call, given: UpdateMemory, tx: Transaction) -> MemoryReply:
    """Replace a memory that is wrong or out of date."""
    profile, text = call.find_profile(given).name, clean_fact(call.mask_if_run(given.text))
    memory = find_memory(tx, profile, given.id)
    reworded = reword(tx, memory, text, call.now())
    return MemoryReply(memory=reworded, changed=text != memory.text)


@operation(
    "memory delete",
    "mem_7b01c9e4a2f6 --yes",
    for_runs=True,
    fails=("memory_not_found",),
    confirm="Delete the memory {id}?",
)
def delete(call: Call, given: NamedMemory, tx: Transaction) -> MemoryReply:
    """Forget a memory."""
    memory = find_memory(tx, call.find_profile(given).name, given.id)
    tx.memories.delete(memory)
    return MemoryReply(memory=memory)


class NamedNotebook(Model):
    fails: ClassVar[tuple[str, ...]] = ("task_not_found", "forbidden")
    id: Short | None = argument("The task's id or name. A run leaves it out.", "ID", default=None)


class SetNotebook(NamedNotebook):
    body: str | None = option(
        f"The whole new text, in up to {LONGEST_NOTEBOOK:,} characters.", "TEXT", style="text"
    )


class Notebook(Model):
    task_id: str
    text: str


class NotebookReply(Model):
    notebook: Notebook


@operation("notebook get", "brief", reads=True, for_runs=True)
def get_notebook(call: Call, given: NamedNotebook, tx: Reader) -> NotebookReply:
    """Read a task's notebook."""
    task_id = _task_id(tx, call, given)
    return NotebookReply(notebook=Notebook(task_id=task_id, text=tx.notebooks.get(task_id)))


@operation(
    "notebook set",
    'brief --body "Covered up to release 2.4."',
    for_runs=True,
    fails=("body_empty", "notebook_too_large"),
)
def set_notebook(call: Call, given: SetNotebook, tx: Transaction) -> NotebookReply:
    """Replace a task's notebook, which each of its later runs is shown.

    Keep in it what the next run needs, such as where this one stopped and what it has reported.
    """
    if not (text := call.mask_if_run(given.body or "").strip()):
        raise WakefulError("body_empty", "Give the text with --body, or use `notebook clear`.")
    if len(text) > LONGEST_NOTEBOOK:
        raise WakefulError(
            "notebook_too_large",
            "A notebook holds {longest_notebook:,} characters, and this is {count:,}. Drop what "
            "is old, or keep the bulk in a file in the workspace.",
            longest_notebook=LONGEST_NOTEBOOK,
            count=len(text),
        )
    return _write_notebook(tx, call, given, text)


@operation("notebook clear", "brief --yes", for_runs=True, confirm="Empty the notebook?")
def clear_notebook(call: Call, given: NamedNotebook, tx: Transaction) -> NotebookReply:
    """Empty a task's notebook."""
    return _write_notebook(tx, call, given, "")


def _write_notebook(tx: Transaction, call: Call, given: NamedNotebook, text: str) -> NotebookReply:
    task_id = _task_id(tx, call, given)
    tx.notebooks.set(task_id, text)
    return NotebookReply(notebook=Notebook(task_id=task_id, text=text))


def _task_id(tx: Reader, call: Call, given: NamedNotebook) -> str:
    if call.run is None:
        if given.id is None:
            raise WakefulError("input_invalid", "Name the task. Only its own run may leave it out.")
        return find_task(tx, given.id).id
    own = tx.tasks.get(call.task_id) if call.task_id else None
    if own is None or given.id not in (None, own.id, own.spec.name):
        raise WakefulError("forbidden", "A run may use only the notebook of its own task.")
    return own.id

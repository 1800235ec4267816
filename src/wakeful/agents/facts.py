"""The rules of a profile's memory, for whoever writes to it."""

from datetime import datetime

from wakeful.errors import WakefulError
from wakeful.ledger.books import Books
from wakeful.ledger.books.memories import Memory

LONGEST_MEMORY = 1000


def clean_fact(given: str) -> str:
    if not (text := " ".join(given.split())):
        raise WakefulError("memory_empty", "The text is empty. Say what to remember.")
    if len(text) > LONGEST_MEMORY:
        message = f"A memory holds {LONGEST_MEMORY:,} characters. Shorten it, or split it up."
        raise WakefulError("memory_too_large", message)
    return text


def find_memory(books: Books, profile: str, memory_id: str) -> Memory:
    if memory := books.memories.get(profile, memory_id.strip()):
        return memory
    raise WakefulError(
        "memory_not_found",
        f"The profile {profile} has no memory {memory_id!r}. See `wakeful memory list`.",
    )


def reword(books: Books, memory: Memory, text: str, now: datetime) -> Memory:
    if (twin := books.memories.saying(memory.profile, text)) and twin.id != memory.id:
        message = f"{twin.id} already says that. Delete {memory.id} instead."
        raise WakefulError("memory_exists", message)
    return books.memories.reword(memory, text, now)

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
        raise WakefulError(
            "memory_too_large",
            "A memory holds {longest_memory:,} characters. Shorten it, or split it up.",
            longest_memory=LONGEST_MEMORY,
        )
    return text


def find_memory(books: Books, profile: str, memory_id: str) -> Memory:
    if memory := books.memories.get(profile, memory_id.strip()):
        return memory
    raise WakefulError(
        "memory_not_found",
        "The profile {profile} has no memory {memory_id!r}. See `wakeful memory list`.",
        profile=profile,
        memory_id=memory_id,
    )


def reword(books: Books, memory: Memory, text: str, now: datetime) -> Memory:
    if (twin := books.memories.saying(memory.profile, text)) and twin.id != memory.id:
        raise WakefulError(
            "memory_exists",
            "{id} already says that. Delete {memory_id} instead.",
            id=twin.id,
            memory_id=memory.id,
        )
    return books.memories.reword(memory, text, now)

"""Checking, finding and rewording a profile's memories."""

from datetime import datetime

from wakeful.errors import WakefulError
from wakeful.ledger.tables.memories import Memory
from wakeful.ledger.transaction import Reader, Transaction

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


def find_memory(tx: Reader, profile: str, memory_id: str) -> Memory:
    if memory := tx.memories.get(profile, memory_id.strip()):
        return memory
    raise WakefulError(
        "memory_not_found",
        "The profile {profile} has no memory {memory_id!r}. See `wakeful memory list`.",
        profile=profile,
        memory_id=memory_id,
    )


def reword(tx: Transaction, memory: Memory, text: str, now: datetime) -> Memory:
    if (twin := tx.memories.saying(memory.profile, text)) and twin.id != memory.id:
        raise WakefulError(
            "memory_exists",
            "{id} already says that. Delete {memory_id} instead.",
            id=twin.id,
            memory_id=memory.id,
        )
    return tx.memories.reword(memory, text, now)

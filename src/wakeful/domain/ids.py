"""Ids and digests that are computed, not random. The CLI imports this, so it stays light."""

import hashlib


def agent_id_of(real_folder: str) -> str:
    """A folder has its id before it is registered, so earlier sessions there are its own too."""
    return f"agent_{hashlib.sha256(real_folder.encode()).hexdigest()[:12]}"


def digest(text: str) -> str:
    """A short hash of a text, to tell later whether it is the same."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]

"""Ids that are worked out and not drawn. The CLI imports this, so it must stay quick to load."""

import hashlib


def agent_id_of(real_folder: str) -> str:
    """A folder has its id before it is registered, so earlier sessions there are its own too."""
    return f"agent_{hashlib.sha256(real_folder.encode()).hexdigest()[:12]}"

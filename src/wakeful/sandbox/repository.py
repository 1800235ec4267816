"""What git needs outside a workspace."""

import os
from contextlib import suppress

from wakeful.sandbox.policy import lineage

_LONGEST_SETTINGS = 64 * 1024


def store_of_worktree(folder: str) -> str | None:
    """The repository's store, if this folder is the top of a linked worktree.

    A run can write its workspace's .git file, so the store must name the worktree in turn.
    """
    marker = os.path.join(folder, ".git")
    if not (pointer := small_text(marker).removeprefix("gitdir:").strip()):
        return None
    own = os.path.realpath(os.path.join(folder, pointer))
    back = os.path.realpath(os.path.join(own, small_text(f"{own}/gitdir").strip()))
    store = os.path.dirname(os.path.dirname(own))
    is_store = os.path.isfile(f"{store}/HEAD") and os.path.isdir(f"{store}/objects")
    is_listed = os.path.basename(os.path.dirname(own)) == "worktrees" and back == marker
    return store if is_store and is_listed else None


def checkout_around(folder: str) -> str | None:
    """The top of the checkout that this folder is, or is in."""
    return next((it for it in lineage(folder) if os.path.exists(f"{it}/.git")), None)


def small_text(path: str) -> str:
    """The start of a settings file. Empty if there is none."""
    with suppress(OSError):
        if os.path.isfile(path):  # A pipe would never answer.
            with open(path, errors="replace") as file:
                return file.read(_LONGEST_SETTINGS).replace("\0", "")
    return ""

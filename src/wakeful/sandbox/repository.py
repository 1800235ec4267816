"""Finds a workspace's git repository, which may lie outside it, without running git."""

import os
import re
from contextlib import suppress

from wakeful.sandbox.policy import lineage

_LONGEST_SETTINGS = 64 * 1024
_WORKTREE = re.compile(r'^\s*worktree = "?([^"\n]+)', re.MULTILINE)


def linked_store(folder: str) -> str | None:
    """The repository's store, if this folder is the top of a linked worktree or a submodule.

    A run can write its workspace's .git file, so the store must name the folder in turn.
    """
    if (own := pointed_to(folder)) is None:
        return None
    if os.path.basename(os.path.dirname(own)) == "worktrees" and not is_store(own):
        store = os.path.dirname(os.path.dirname(own))
        named, expected = [small_text(f"{own}/gitdir").strip()], os.path.join(folder, ".git")
    else:
        store, named, expected = own, _WORKTREE.findall(small_text(f"{own}/config")), folder
    is_named = any(os.path.realpath(os.path.join(own, it)) == expected for it in named)
    return store if is_named and is_store(store) else None


def pointed_to(folder: str) -> str | None:
    """Where this folder's .git leads, if it is a file."""
    own = git_folder(folder)
    return None if own == os.path.join(folder, ".git") else os.path.realpath(own)


def git_folder(folder: str) -> str:
    """Its .git, or the folder that this names if it is a file. No link is resolved."""
    pointer = small_text(os.path.join(folder, ".git")).removeprefix("gitdir:").strip()
    return os.path.join(folder, pointer or ".git")


def is_store(folder: str) -> bool:
    return os.path.isfile(f"{folder}/HEAD") and os.path.isdir(f"{folder}/objects")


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

"""The installed kinds of watch, found without importing them."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from wakeful.errors import WakefulError, did_you_mean

GROUP = "wakeful.watches"


@cache  # A refusal is not cached, so a package installed later is found.
def find_kind(name: str) -> EntryPoint:
    # Ours come last, so that no package can take over a built-in kind.
    ranked = sorted(entry_points(group=GROUP), key=_is_built_in)
    known = {entry.name: entry for entry in ranked}
    if name not in known:
        raise WakefulError(
            "watch_kind_unknown",
            f"No installed package offers a {name!r} watch. There are: {', '.join(sorted(known))}."
            + did_you_mean(name, list(known)),
        )
    return known[name]


def require_confinable(entry: EntryPoint) -> None:
    """A package's code runs in the watch process, where no sandbox holds it."""
    if not _is_built_in(entry):
        raise WakefulError(
            "watch_unconfinable",
            "A {name} watch comes from a package, and cannot be confined. Write a detector "
            "instead, or have the owner make the task.",
            name=entry.name,
        )


def _is_built_in(entry: EntryPoint) -> bool:
    return entry.module.startswith("wakeful.")


def runs_in_host(entry: EntryPoint) -> bool:
    return entry.module.startswith("wakeful.activation.local.")

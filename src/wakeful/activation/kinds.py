"""The installed kinds of watch, found without importing them."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from wakeful.errors import WakefulError, did_you_mean

GROUP = "wakeful.watches"


@cache  # A refusal is not cached, so a package installed later is found.
def find_kind(name: str) -> EntryPoint:
    # Ours come last, so that no package can take over a built-in kind.
    ranked = sorted(entry_points(group=GROUP), key=lambda e: e.module.startswith("wakeful."))
    known = {entry.name: entry for entry in ranked}
    if name not in known:
        raise WakefulError(
            "watch_kind_unknown",
            f"No installed package offers a {name!r} watch. There are: {', '.join(sorted(known))}."
            + did_you_mean(name, list(known)),
        )
    return known[name]


def runs_in_host(entry: EntryPoint) -> bool:
    return entry.module.startswith("wakeful.activation.local.")

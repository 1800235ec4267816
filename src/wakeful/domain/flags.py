"""Refusals that name a flag."""

from collections.abc import Iterable
from typing import Any

from wakeful.errors import WakefulError


def flag(name: str) -> str:
    if name == "listed_only":
        return "--network"
    one = name.removesuffix("s") if name in ("budgets", "secrets", "skills", "tags") else name
    return "--" + one.rstrip("_").replace("_", "-")


def unusable(name: str, why: str) -> WakefulError:
    return WakefulError(
        "option_conflict",
        "{why}, so {option} would have no effect. Leave it out, or remove it with --clear "
        "{option2}.",
        why=why,
        option=flag(name),
        option2=flag(name)[2:],
    )


def only_one(names: Iterable[str], given: dict[str, Any], code: str, what: str) -> bool:
    """Whether one of the fields was given. Refuses more."""
    chosen = [flag(name) for name in names if given.get(name, False) is not False]
    if len(chosen) > 1:
        raise WakefulError(
            code,
            "A task has one {what}. Keep one of {chosen}.",
            what=what,
            chosen=" and ".join(chosen),
        )
    return bool(chosen)

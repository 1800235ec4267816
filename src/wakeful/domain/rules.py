"""How a task's option is classified: who may set it, where it applies, and who inherits it.

Each field of `TaskSpec` is declared with one `Rule`. `Grants` applies them.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Flag, auto
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel

from wakeful.domain.flags import flag
from wakeful.domain.hosts import covers

Order = Callable[[Any, Any], bool]
"""Whether the first value allows no more than the second does."""
Need = Literal["agent", "sandbox", "network", "work", "commands", "hold"]
"""What a task must have for an option to mean anything. `TaskSpec.has` tells."""
SANDBOX_NEEDS: tuple[Need, ...] = ("sandbox", "network")


class Caller(Flag):
    """What is known of a limited caller. Several can be true of one."""

    NONE = 0
    ATTENDED = auto()
    """A turn that a person asked for. They see the receipt."""
    FULL = auto()
    """A run outside the sandbox."""
    FULL_SHELL = auto()
    """One that also has the shell."""
    TOKEN = auto()
    UNCONFINED_TOKEN = auto()


@dataclass(frozen=True, kw_only=True)
class Rule:
    needs: Need | None = None
    of_session: bool = False
    """Whether a session is given it at its start, and keeps it."""
    is_harmless: bool = False
    """Whether it leaves what the task does, and what it is told, as they are."""
    is_recorded: bool = False
    """Whether Wakeful sets it, and no flag does."""


@dataclass(frozen=True)
class Grant(Rule):
    """An option that allows or limits something. A limited caller gives no more than it has."""

    what: str
    """Its name in a refusal."""
    order: Order
    edit_order: Order | None = None
    """What a token may change it to on another's task, where that is stricter than `order`."""
    free_for: Caller = Caller.NONE
    """Those who may give any value."""
    inherited: bool = False
    """Whether a run's new task takes it. Any other is taken only if its default is too much."""
    may_stay: bool = False
    """Whether a run may manage a task that has more than the run, if it adds nothing."""
    is_firm: bool = False
    """Whether a token may not loosen it even on a task of its own."""


HARMLESS = Rule(is_harmless=True)
"""Anyone who may edit the task may set it."""
WORDS = Rule()
"""The same, but it says what the task does. That happens within the task's grants."""
RECORDED = Rule(is_recorded=True)


@cache
def rules_of(model: type[BaseModel]) -> dict[str, Rule]:
    """An option that is declared with no rule is a grant that no limited caller has."""
    return {
        name: next((it for it in field.metadata if isinstance(it, Rule)), None)
        or Grant(flag(name), unclassified)
        for name, field in model.model_fields.items()
    }


def unclassified(wanted: object, held: object) -> bool:
    return False


def anything(wanted: object, held: object) -> bool:
    return True


def subset(wanted: Collection[object], held: Collection[object]) -> bool:
    return {*wanted} <= {*held}


def same_or_none(wanted: object, held: object) -> bool:
    return wanted in (None, held)


def same_if_set(wanted: object, held: object) -> bool:
    """For a limit: it may be added, but neither changed nor removed."""
    return held in (None, wanted)


def ranked(*strictest_first: str) -> Order:
    return lambda wanted, held: strictest_first.index(wanted) <= strictest_first.index(held)


def variables_within(wanted: dict[str, str], held: dict[str, str]) -> bool:
    return wanted.items() <= held.items()


def covered(wanted: list[str], held: list[str]) -> bool:
    return all(covers(held, host) for host in wanted)


def each_within(wanted: dict[Any, Any], held: dict[Any, Any]) -> bool:
    return all(key in held and value <= held[key] for key, value in wanted.items())


def servers_within(wanted: dict[str, list[str]], held: dict[str, list[str]]) -> bool:
    """Each MCP server with the tools that it is limited to. With none, it has them all."""
    return all(
        server in held and (not held[server] or (tools and subset(tools, held[server])))
        for server, tools in wanted.items()
    )

"""The hosts that a run reached or was refused."""

from collections import Counter

from wakeful.domain.hosts import domain_of
from wakeful.domain.types import Model

MOST_OF_EACH = 50
"""How many allowed hosts a run keeps, and how many refused ones."""
LONGEST_HOST = 260


class Connection(Model):
    host: str
    """As --allow-host would take it. A model may have chosen it, so it can be any text."""
    allowed: bool


def with_connection(known: list[Connection], new: Connection) -> list[Connection]:
    """Add one. Past the limit, keep the first half and drop the oldest of the commonest domain.

    So a flood of made-up names pushes out its own kind, and no allowed host pushes out a refusal.
    """
    alike = [it for it in known if it.allowed == new.allowed]
    if len(alike) < MOST_OF_EACH:
        return [*known, new]
    crowd = Counter(_domain(it) for it in (*alike, new))
    dropped = max(alike[MOST_OF_EACH // 2 :], key=lambda it: crowd[_domain(it)])
    return [*(it for it in known if it is not dropped), new]


def _domain(connection: Connection) -> str:
    return domain_of(connection.host.partition(":")[0])

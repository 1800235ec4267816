"""The hosts that a run reached or was refused."""

from collections import Counter

from wakeful.domain.hosts import covers, domain_of, is_one_host, is_private, split_host
from wakeful.domain.spec import TaskSpec
from wakeful.domain.types import Model

MOST_OF_EACH = 50
"""How many allowed hosts a run keeps, and how many refused ones."""
LONGEST_HOST = 260


class Connection(Model):
    host: str
    """As --allow-host would take it. A model may have chosen it, so it can be any text."""
    allowed: bool


def with_connection(known: list[Connection], new: Connection) -> list[Connection]:
    """Past the limit the first half stays, and the domain with the most others gives up its oldest.

    So a flood of made-up names pushes out its own kind, and no allowed host pushes out a refusal.
    """
    alike = [it for it in known if it.allowed == new.allowed]
    if len(alike) < MOST_OF_EACH:
        return [*known, new]
    crowd = Counter(_domain(it) for it in (*alike, new))
    dropped = max(alike[MOST_OF_EACH // 2 :], key=lambda it: crowd[_domain(it)])
    return [*(it for it in known if it is not dropped), new]


def is_granted(spec: TaskSpec, host: str) -> bool:
    """Whether a task's own choices open a host that one of its runs asked for."""
    if not is_one_host(host):
        return False
    name, port = split_host(host)
    # A host that was noted with no port was asked for on one of the web's.
    spellings = [host] if port else [f"{host}:80", f"{host}:443"]
    if any(covers(spec.allow_host, it) for it in spellings):
        return True
    if is_private(name):
        return spec.allow_private_network
    return covers(spec.named_hosts, host) or (spec.prompt is not None and spec.mode == "full")


def _domain(connection: Connection) -> str:
    return domain_of(connection.host.partition(":")[0])

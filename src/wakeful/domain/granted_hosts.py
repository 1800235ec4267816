"""Whether a host that was refused, or used before hosts were listed, still needs a grant."""

from wakeful.domain.hosts import covers, is_one_host, is_private, split_host
from wakeful.domain.spec import TaskSpec


def awaits_grant(spec: TaskSpec, host: str) -> bool:
    """Whether the task lacks this host. With --network false, the owner has refused them all."""
    return spec.network and not _is_granted(spec, host)


def _is_granted(spec: TaskSpec, host: str) -> bool:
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

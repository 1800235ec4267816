"""Sandbox choices that contradict each other, or that a runtime cannot honour."""

from wakeful.domain.flags import flag
from wakeful.domain.rules import SANDBOX_NEEDS
from wakeful.domain.spec import MODELLESS, TaskSpec, options_that_need
from wakeful.errors import WakefulError


def refuse_contradictions(spec: TaskSpec) -> None:
    confine = "or choose the permission mode workspace"
    no_network = "contradicts --network false. Leave one out, or --clear it."
    contradictions = {
        "The permission mode read-only writes nothing. "
        f"Leave out --allow-write, {confine}.": spec.mode == "read-only" and spec.allow_write,
        "The permission mode full has no sandbox to turn the network off with. "
        f"Leave out --network false, {confine}.": spec.mode == "full" and not spec.network,
        "The permission mode full has no sandbox to keep it to listed hosts. "
        f"Leave out --network listed, {confine}.": spec.mode == "full" and spec.listed_only,
        f"--allow-private-network {no_network}": spec.allow_private_network and not spec.network,
        f"--allow-host {no_network}": spec.allow_host and not spec.network,
        f"listedOnly {no_network}": spec.listed_only and not spec.network,
    }
    for message in filter(contradictions.get, contradictions):
        raise WakefulError("permission_mode_conflict", message)


def refuse_sandbox_choices(spec: TaskSpec) -> None:
    is_confined = spec.runtime in MODELLESS and spec.takes_sandbox_choices
    for name in () if is_confined else options_that_need(*SANDBOX_NEEDS):
        if not spec.is_default(name) and name != "permission_mode":
            raise WakefulError(
                "runtime_unsupported",
                "The runtime {runtime} cannot honour {option}: it does not run in Wakeful's "
                "sandbox. Leave that out, or choose {--runtime} builtin.",
                runtime=spec.runtime,
                option=flag(name),
            )

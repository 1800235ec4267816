"""A task in a few plain lines, the same before it is confirmed and after it is made."""

import os
import shlex
from collections.abc import Iterator
from datetime import timedelta
from zoneinfo import ZoneInfo

from wakeful.domain.cron import uneven_steps
from wakeful.domain.hosts import ANY_HOST
from wakeful.domain.spec import BUILTIN, TaskSpec
from wakeful.domain.times import say_time
from wakeful.domain.types import Model
from wakeful.domain.zones import sign_warning
from wakeful.engine.engine import Engine

_LONGEST_ACTION = 100


class Destination(Model):
    channels: list[str]
    meaning: str


class Deployment(Model):
    activation: str
    action: str
    session: str
    ending: str
    access: str
    """What it can read, write and reach."""
    hosts: list[str]
    """Those that are listed for it, besides the package registries."""
    grants: list[str]
    """What it may do beyond working in its own folder, in the sandbox."""


def deployment(engine: Engine, spec: TaskSpec) -> Deployment:
    """Give the spec its agent's defaults first."""
    is_external = spec.prompt is not None and spec.runtime != BUILTIN
    if is_external and engine.parts.runtimes.is_packaged(spec.runtime):  # Never in the sandbox.
        spec = spec.model_copy(update={"permission_mode": "full"})
    return Deployment(
        activation=_activation(spec),
        action=_action(spec),
        session=_session(spec),
        ending=_ending(spec),
        access=_access(spec),
        hosts=_hosts(spec),
        grants=list(_grants(spec)),
    )


def destination(engine: Engine, spec: TaskSpec) -> Destination:
    channels = engine.parts.routes.for_results(spec)
    if not channels:
        meaning = "Results go nowhere: they are only kept in its runs. Add --deliver CHANNEL."
        return Destination(channels=[], meaning=meaning)
    which = {"always": "Results", "failure": "Failures", "change": "Changed results"}
    held = {"never": "", "always": ", once approved", "on-change": ", once approved after a change"}
    meaning = f"{which[spec.deliver_when]} go to {', '.join(channels)}{held[spec.hold]}."
    return Destination(channels=channels, meaning=meaning)


def drift_warnings(spec: TaskSpec) -> Iterator[str]:
    """Where the slots may not be when their owner expects them."""
    yield from uneven_steps(spec.cron or "")
    yield from filter(None, [sign_warning(spec.tz)])
    # Only an interval can say "every other Friday at 9", and it does not keep to the clock.
    if spec.every and spec.start_at and not spec.every % timedelta(days=1):
        months = (spec.start_at + timedelta(days=30 * n) for n in range(12))
        if len({it.astimezone(ZoneInfo(spec.tz)).utcoffset() for it in months}) > 1:
            yield f"As an interval, its time of day moves when the clocks change in {spec.tz}."


def _activation(spec: TaskSpec) -> str:
    if spec.review:
        return "Only if there is something new to review"
    if watch := spec.watch:
        part = f" ({watch.select})" if watch.select else ""
        return f"Only if the {watch.kind} {watch.target}{part} has news"
    if spec.trigger and spec.trigger.detector.type == "command":
        command = spec.trigger.detector.command
        return f"Only if `{shlex.join([command.executable, *command.args])}` says so"
    if spec.is_scheduled:
        return "At every slot and event" if spec.has_events else "At every slot"
    return "At every event" if spec.has_events else "By hand"


def _action(spec: TaskSpec) -> str:
    start = spec.action[:_LONGEST_ACTION].partition("\n")[0]
    agent = "an agent" if spec.runtime == BUILTIN else spec.runtime
    verb = f"Asks {agent}" if spec.prompt else "Runs" if spec.script else "Says"
    return f"{verb}: {start}{' …' * (start != spec.action)}"


def _session(spec: TaskSpec) -> str:
    if spec.prompt is None:
        return "None, as it uses no model"
    if spec.is_bound:
        return f"The existing session {spec.session}"
    return "One that all its runs share" if spec.session else "A new one for each run"


def _ending(spec: TaskSpec) -> str:
    count = spec.max_executions
    ends = {
        "after its one run": spec.is_one_off and not spec.has_events and not count,
        f"after {count} run{'s' * (count != 1)}": count,
        f"on {spec.deadline and say_time(spec.deadline, spec.tz)}": spec.deadline,
        "when a run says that it is done": spec.ai_can_exit,
    }
    said = ", or ".join(filter(ends.get, ends)) or "when it is stopped"
    return said[0].upper() + said[1:]


def _access(spec: TaskSpec) -> str:
    if spec.message is not None and not spec.takes_sandbox_choices:
        return "It runs nothing but its check" if spec.has_checks else "It runs nothing"
    if spec.mode == "full":
        return "Reads, writes and reaches whatever you can"
    own = "its worktree" if spec.worktree else "its workspace"
    reads = [own, "the system", *spec.allow_read, *spec.allow_write]
    writes = ["nothing"] if spec.mode == "read-only" else [own, *spec.allow_write]
    reaches = {
        "package registries": True,
        **{"any public host" if it == ANY_HOST else it: True for it in _hosts(spec)},
        "the hosts that its secrets are bound to": spec.secrets,
        "private addresses": spec.allow_private_network,
        "public pages by fetch": spec.runtime == BUILTIN
        and spec.may_use("fetch")
        and not spec.listed_only,
    }
    reached = list(filter(reaches.get, reaches)) if spec.network else ["no host"]
    return f"Reads {_all(reads)}; writes {_all(writes)}; reaches {_all(reached)}"


def _hosts(spec: TaskSpec) -> list[str]:
    is_listed = spec.network and spec.mode != "full"
    return sorted({*spec.allow_host, *spec.named_hosts}) if is_listed else []


def _all(things: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(things[:-1]), things[-1]]))


def _grants(spec: TaskSpec) -> Iterator[str]:
    is_command_watch = spec.watch is not None and spec.watch.kind == "command"
    secrets = sorted({*spec.secrets, *(spec.watch.secret_names if spec.watch else ())})
    is_wide = spec.workspace in ("/", os.path.realpath(os.path.expanduser("~")))
    grants = {
        "Runs as you, outside the sandbox": spec.mode == "full" and spec.message is None,
        "Its check runs as you, outside the sandbox": (spec.trigger or is_command_watch)
        and not spec.has_confined_checks,
        f"Works in all of {spec.workspace}": is_wide and spec.prompt,
        f"Runs `{spec.verify}` afterwards": spec.verify,
        f"Has the secrets {', '.join(secrets)}": secrets,
        f"Has the variables {', '.join(spec.env)}": spec.env,
        f"Has the variables in {spec.env_file}": spec.env_file,
        f"Has the MCP servers {', '.join(spec.mcp)}": spec.mcp,
        f"Reads {', '.join(spec.allow_read)}": spec.allow_read,
        f"Writes in {', '.join(spec.allow_write)}": spec.allow_write,
        f"Reaches {', '.join(spec.allow_host)}": spec.allow_host,
        "Reaches private addresses": spec.allow_private_network,
        "Enables the tasks that it makes": spec.can_schedule,
    }
    return filter(grants.get, grants)

"""Another scheduler's job as an importer has read it, and the channels for its recipients."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, get_args

from wakeful.domain.ids import digest
from wakeful.domain.spec import Effort
from wakeful.errors import WakefulError

_LONGEST_CHANNEL = 64
_URL_SHAPES = {
    "telegram": "tgram://BOT_TOKEN/{}",
    "slack": "slack://BOT_TOKEN/{}",
    "discord": "https://discord.com/api/webhooks/ID/TOKEN",
    "email": "mailtos://USER:PASSWORD@SERVER?to={}",
}
NO_TIME_LIMIT = "7d"  # Every run has a limit here, and the default would cut a backup short.
MOST_JOBS = 100_000
_LONGEST_NAME = 80
_MOST_UNKNOWN_KEYS = 50
_EFFORTS = {
    **{it: it for it in get_args(Effort)},
    **dict.fromkeys(("none", "false", "disabled"), "off"),
    **dict.fromkeys(("min", "think"), "minimal"),
    **dict.fromkeys(("on", "enable", "enabled", "thinkhard"), "low"),
    **dict.fromkeys(("mid", "med", "harder", "thinkharder"), "medium"),
    **dict.fromkeys(("highest", "ultrathink", "thinkhardest"), "high"),
    "extrahigh": "xhigh",
}
_HARMLESS = re.compile(r"\w+_(FILE|SOCK|PATH|DIR)=/|GIT_AUTHOR_")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Recipient:
    service: str
    """In lower case."""
    address: str = ""
    label: str = ""
    """Tells it from similar recipients, such as by the sending account. Not part of the URL."""
    url: str = ""
    """The shape of its channel's URL, if the service has no usual one."""

    @property
    def url_shape(self) -> str:
        return self.url or _URL_SHAPES.get(self.service, "URL").format(self.address or "ADDRESS")

    @property
    def name(self) -> str:
        words = re.findall(r"\w[\w.]*", f"{self.service} {self.address} {self.label}".lower())
        return "-".join(words) or "chat"


def channel_names(recipients: Iterable[Recipient]) -> dict[Recipient, str]:
    """A distinct channel name for each, so that no result goes to another job's readers.

    A name leaves out signs and case, so the group -123 and the person 123 would share one.
    """
    alike = defaultdict(set)
    for recipient in recipients:
        alike[recipient.name].add(recipient)
    names = {}
    for name, group in alike.items():
        for it in group:
            if len(group) > 1:
                names[it] = _with_digest(name, f"{it.service}\n{it.address}\n{it.label}")
            else:
                names[it] = name if len(name) <= _LONGEST_CHANNEL else _with_digest(name, name)
    return names


def _with_digest(name: str, identity: str) -> str:
    return f"{name[: _LONGEST_CHANNEL - 9]}-{json_digest(identity)[:8]}"


@dataclass(frozen=True)
class Place:
    """The path of a job file, and the defaults for its jobs."""

    path: str | None
    """None for standard input."""
    home: str
    zone: str
    """For the jobs that name none."""
    workspace: str | None = None
    """For the jobs that name none, in place of their scheduler's usual folder."""
    system: bool = False
    """Whether it is a crontab with a user column."""


@dataclass
class Job:
    key: str
    """The same in every import, wherever the job is in its file."""
    where: str
    name: str = ""
    choices: dict[str, Any] = field(default_factory=dict)
    """The keys of `task add`."""
    paused: bool = False
    losses: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Problems that keep the task disabled. Unlike a loss, one may be gone by the next import."""
    notes: list[str] = field(default_factory=list)
    recipients: list[Recipient] | None = None
    """None if the job does not say. `name_channels` turns them into `channels`."""
    channels: dict[str, str] = field(default_factory=dict)
    """The channels that it delivers to, each with an example of the URL to add it with."""
    refusal: WakefulError | None = None

    @contextmanager
    def or_skipped(self) -> Iterator[None]:
        """Record an error as this job's refusal, so that one broken job does not stop the rest."""
        try:
            yield
        except WakefulError as error:
            self.refusal = error

    def set_name(self, *names: object) -> None:
        """Name the job after the first of these that is text and not blank."""
        name = next((it for it in names if isinstance(it, str) and it.strip()), self.where)
        name = " ".join(_CONTROLS.sub(" ", name[: 10 * _LONGEST_NAME]).split())
        self.name = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"

    def lose_keys(self, paths: list[str], whose: str = "Its") -> None:
        """Record unknown keys as losses, without their values, since one may be a secret."""
        self.losses += [
            f"{whose} key {path[:100]!r} is not understood, and is dropped. If that limits when "
            "the job runs or who hears of it, the task has no such limit."
            for path in paths[:_MOST_UNKNOWN_KEYS]
        ]
        if (more := len(paths) - _MOST_UNKNOWN_KEYS) > 0:
            self.losses.append(f"{more:,} more keys are not understood, and are dropped.")

    def tell_failures_to(self, recipients: list[Recipient], key: str) -> None:
        """Handle a `key` that sends failures to other recipients than results, or to none."""
        if set(recipients) == set(self.recipients or ()):
            return
        if not self.recipients:
            self.recipients, self.choices["deliverWhen"] = recipients, "failure"
            return
        names = ", ".join(channel_names(recipients).values()) or "nobody"
        self.losses.append(
            f"Its failures went to {names} ({key}). Here they go where its results do, and "
            "alerts too unless alert_channel is set."
        )

    def set_effort(self, level: str, key: str) -> None:
        word = re.sub(r"[\s_-]", "", level.lower())
        if word in _EFFORTS:
            self.choices["effort"] = _EFFORTS[word]
        elif word not in ("", "adaptive", "auto"):  # These leave it to the model, as here.
            self.losses.append(f"Its {key} ({level[:20]}) is no level of --effort. Choose one.")

    def give_variables(self, variables: Mapping[str, str]) -> None:
        """Set `env`. Any reader of a task sees that, so what looks secret is granted by name."""
        from wakeful.processes.environment import looks_secret

        hidden = sorted(
            name
            for name, value in variables.items()
            if looks_secret(name, value) and not _HARMLESS.match(f"{name}={value}")
        )
        self.choices["env"] = {name: it for name, it in variables.items() if name not in hidden}
        self.choices["secrets"] = hidden
        self.notes += [
            f"{name} looks secret, so its value was not copied. It gets the secret of that name."
            for name in hidden
        ]

    def allow_tools(self, theirs: Iterable[str], ours: Mapping[str, Iterable[str]]) -> None:
        alike = {name.lower(): tools for name, tools in ours.items()}
        found = {name: alike.get(name.strip().lower()) for name in theirs}
        tools = sorted({tool for tools in found.values() for tool in tools or ()})
        self.choices["tools"] = tools or ["none"]
        self.losses += [
            f"Wakeful has no tool like {name!r}. An MCP server may offer one: see --mcp."
            for name in found
            if found[name] is None
        ]


def name_channels(jobs: list[Job]) -> list[Job]:
    """Give each job the channels of its recipients. That takes all of the file's jobs."""
    names = channel_names(it for job in jobs for it in job.recipients or ())
    for job in jobs:
        if job.recipients is not None:
            job.channels = {names[it]: it.url_shape for it in job.recipients}
            job.choices["deliver"] = list(job.channels)
    return jobs


def json_digest(*parts: object) -> str:
    return digest(json.dumps(parts))


def shell_line(argv: list[str], stdin: str | None = None) -> str:
    command = shlex.join(argv)
    return f"printf %s {shlex.quote(stdin)} | {command}" if stdin else command


def require_few(jobs: int) -> None:
    if jobs > MOST_JOBS:
        raise WakefulError(
            "import_too_large",
            "The file is over the limit of {most:,} jobs. Import it in parts.",
            most=MOST_JOBS,
        )


def unsupported(why: str) -> WakefulError:
    return WakefulError("job_unsupported", why)

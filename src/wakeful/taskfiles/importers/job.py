"""A job of another scheduler, on its way to being a task."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, get_args

from wakeful.domain.ids import digest
from wakeful.domain.spec import Effort
from wakeful.errors import WakefulError
from wakeful.taskfiles.importers.recipients import Recipient, channel_names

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
class Place:
    """Where a file was found, and what its jobs take for granted."""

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
    """What to settle before it is enabled. Unlike a loss, it may be gone by the next import."""
    notes: list[str] = field(default_factory=list)
    recipients: list[Recipient] | None = None
    """None if the job does not say. `name_channels` turns them into `channels`."""
    channels: dict[str, str] = field(default_factory=dict)
    """For each that it delivers to, the shape of the URL to add it with."""
    refusal: WakefulError | None = None

    @contextmanager
    def or_skipped(self) -> Iterator[None]:
        """One broken job must not stop the rest."""
        try:
            yield
        except WakefulError as error:
            self.refusal = error

    def call(self, *names: object) -> None:
        """Name it by the first of these that is some text."""
        name = next((it for it in names if isinstance(it, str) and it.strip()), self.where)
        name = " ".join(_CONTROLS.sub(" ", name[: 10 * _LONGEST_NAME]).split())
        self.name = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"

    def lose_keys(self, paths: list[str], whose: str = "Its") -> None:
        """Their values are never quoted, since one may be a secret."""
        self.losses += [
            f"{whose} key {path[:100]!r} is not understood, and is dropped. If that limits when "
            "the job runs or who hears of it, the task has no such limit."
            for path in paths[:_MOST_UNKNOWN_KEYS]
        ]
        if (more := len(paths) - _MOST_UNKNOWN_KEYS) > 0:
            self.losses.append(f"{more:,} more keys are not understood, and are dropped.")

    def tell_failures_to(self, recipients: list[Recipient], key: str) -> None:
        """For a job whose `key` gives failures other readers than its results, or none."""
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
        """Anyone who may read a task sees its variables, so a secret is only named."""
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


def fingerprint(*parts: object) -> str:
    return digest(json.dumps(parts))


def shell_line(argv: list[str], stdin: str | None = None) -> str:
    command = shlex.join(argv)
    return f"printf %s {shlex.quote(stdin)} | {command}" if stdin else command


def require_few(jobs: int) -> None:
    if jobs > MOST_JOBS:
        raise WakefulError(
            "import_too_large",
            "The file is over the limit of {most_jobs:,} jobs. Import it in parts.",
            most_jobs=MOST_JOBS,
        )


def unsupported(why: str) -> WakefulError:
    return WakefulError("job_unsupported", why)

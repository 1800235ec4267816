"""A task as a caller words it. These fields are the flags of `task add` and the API's keys."""

import json
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from wakeful.domain.spec import (
    DEFAULT_MAX_STEPS,
    TOOLS,
    DeliverWhen,
    Effort,
    Hold,
    MissedPolicy,
    PermissionMode,
    When,
)
from wakeful.domain.trigger import Trigger, parse_trigger
from wakeful.domain.types import Duration, Model, option
from wakeful.errors import WakefulError

Short = Annotated[str, Field(max_length=200)]
FilePath = Annotated[str, Field(max_length=4096)]
TriggerText = Annotated[
    Trigger,
    BeforeValidator(lambda it: parse_trigger(it if isinstance(it, str) else json.dumps(it))),
]


def _network(value: object) -> object:
    word = str(value).strip().lower()
    if word == "listed":
        return word
    try:
        return TypeAdapter(bool).validate_python(word)
    except ValidationError:
        raise WakefulError("input_invalid", "Give true, listed or false.") from None


Network = Annotated[
    bool | Literal["listed"],
    BeforeValidator(_network),
    WithJsonSchema({"enum": [True, "listed", False]}),
]


class Origin(Model):
    """Where the caller is, which the defaults are taken from. The CLI fills this in."""

    machine: Short | None = None
    folder: FilePath | None = None
    home: FilePath | None = None
    path: Annotated[str, Field(max_length=32768, pattern="^[^\0]*$")] | None = None
    zone: Short | None = None


# A query has no objects, so there it comes as JSON text.
Whereabouts = Annotated[
    Origin | None, BeforeValidator(lambda it: json.loads(it) if isinstance(it, str) else it)
]


class ScheduleChoices(Model):
    at: Short | None = option("Run once, at this time.", "TIME")
    in_: Duration | None = option("Run once, this long from now.", "DURATION", alias="in")
    once: bool | None = option("Run once, as soon as the task is enabled.", style="switch")
    every: Duration | None = option("Run at this interval.", "DURATION")
    start_at: Short | None = option(
        "The interval's first slot (default: 2 s after the task is enabled).", "TIME"
    )
    cron: Short | None = option("Run on a five-field cron expression, or @daily and kin.", "EXPR")
    tz: Short | None = option("The IANA time zone (default: the creator's).", "ZONE")
    jitter: Duration | None = option("Start each slot up to this much later.", "DURATION")
    active_hours: Short | None = option("Have slots only in this part of the day.", "08:00-18:00")
    deadline: Short | None = option("End the task at this time.", "TIME")
    max_executions: int | None = option("End the task after this many runs.", "N", ge=1, le=10**9)
    origin: Origin | None = None


class TaskChoices(ScheduleChoices):
    missed: MissedPolicy | None = option(
        "After downtime: one catch-up run (default), none, or one for each slot."
    )
    grace: Duration | None = option(
        "Never catch up a slot later than this (default: 24h for a one-off).", "DURATION"
    )
    prompt: str | None = option("What the agent is to do.", "TEXT", style="text")
    script: str | None = option("A shell line to run instead, with no model.", "COMMAND")
    message: str | None = option("Or a reminder to deliver as it is.", "TEXT")
    verify: str | None = option(
        "A shell line run afterwards. If it fails, the result is a failure.", "COMMAND"
    )
    trigger: TriggerText | None = option(
        "At each slot, ask the detector in this file whether to run. See `task trigger test`.",
        "FILE",
        flag="trigger-file",
        style="file",
    )
    watch_url: FilePath | None = option("Run only when this page or JSON has changed.", "URL")
    select: FilePath | None = option("Watch only this part: a CSS selector or JSON path.", "S")
    watch_header: list[FilePath] | None = option(
        "Send this header. ${NAME} in it is that secret.", "'K: V'", max_length=20
    )
    watch_feed: FilePath | None = option("Run only when this feed has new entries.", "URL")
    watch_file: FilePath | None = option("Run only when these files changed.", "GLOB", style="path")
    watch_git: FilePath | None = option(
        "Run only when this repository has new commits.", "REPO[#BRANCH]", style="repo"
    )
    watch_command: FilePath | None = option("Run only when its output has changed.", "COMMAND")
    watch: FilePath | None = option("A watch that another package provides.", "KIND:TARGET")
    on_webhook: bool | None = option("Run when the task's webhook is called.", style="switch")
    on_file: FilePath | None = option("Run as soon as these files change.", "GLOB", style="path")
    after_task: Short | None = option("Run after this task, on its output.", "ID")
    when: When | None = option("After which of its runs (default: success).")
    ai_can_exit: bool | None = option("Let a run end the task with `task exit` (default: false).")
    workspace: FilePath | None = option(
        "The folder to work in, or an agent's id (default: the current one).", "DIR", style="path"
    )
    worktree: bool | None = option("Give each run a fresh git worktree.", style="switch")
    lock: Short | None = option("Take turns with the other tasks that have this lock.", "NAME")
    host: Short | None = option("Run only on a host with this name or label.", "LABEL")
    session: Short | None = option(
        "A new session for each run (default), a single one of its own, or an existing one.",
        "new|single|current|ID",
    )
    profile: Short | None = option("Whose memory, skills and secrets it has.", "NAME")
    skills: list[Short] | None = option(
        "Load this skill into each run.", "NAME", flag="skill", max_length=20
    )
    mcp: list[Short] | None = option("Give it this MCP server's tools.", "NAME", max_length=20)
    permission_mode: PermissionMode | None = option("What the agent may do (default: workspace).")
    allow_read: list[FilePath] | None = option(
        "Let it read this too, beyond its workspace and the system.",
        "PATH",
        style="paths",
        max_length=50,
    )
    allow_write: list[FilePath] | None = option(
        "Let it write here too.", "PATH", style="paths", max_length=50
    )
    allow_host: list[Short] | None = option(
        "Let it reach this host too: *.example.com, ADDRESS:PORT, or * for any public one.",
        "HOST",
        max_length=200,
    )
    network: Network | None = option(
        "true (default): commands reach listed hosts, and fetch may follow links to others. "
        "listed: fetch keeps to them too. false: no network."
    )
    listed_only: bool | None = None
    """How JSON that Wakeful gives says `listed`, so it is taken back too. It is no flag."""
    allow_private_network: bool | None = option(
        "Let it reach loopback and private addresses.", style="switch"
    )
    runtime: Short | None = option(
        "What does the work; see `runtime list` (default: builtin).", "NAME"
    )
    model: Short | None = option(
        "Pin a model (default: its agent's, its profile's, or the setting).", "MODEL"
    )
    fallback_model: Short | None = option(
        "The model to go on with when the first one fails.", "PROVIDER:MODEL"
    )
    effort: Effort | None = option("How much the model reasons (default: the model's own).")
    tools: list[Short] | None = option(
        f"The agent's tools, or none (default: all of {', '.join(TOOLS)}). "
        "SERVER__TOOL limits an --mcp server to the tools named; * is a wildcard there.",
        "A,B|none",
        style="commas",
    )
    secrets: list[Short] | None = option(
        "Give the run's commands this secret, as a variable.", "NAME", flag="secret", max_length=100
    )
    env: dict[str, str] | None = option("Give the run's commands this variable.", "K=V")
    env_file: FilePath | None = option(
        "Give them the variables in this file, read at each run.", "FILE", style="path"
    )
    tags: list[Short] | None = option(
        "A label to list and pause tasks by.", "TAG", flag="tag", max_length=50
    )
    deliver: list[Short] | None = option(
        "Send results to this channel, or none (default: the default_deliver setting).",
        "CHANNEL",
        max_length=20,
    )
    deliver_when: DeliverWhen | None = option("Which results to send (default: always).")
    hold: Hold | None = option("Keep results as drafts until they are approved (default: never).")
    review_via: Short | None = option("Send each draft to its reviewer here.", "CHANNEL")
    draft_expiry: Duration | None = option("Drop a draft that waits this long.", "DURATION")
    timeout: Duration | None = option("End a run that takes longer (default: 30m).", "DURATION")
    budgets: list[Short] | None = option(
        "A limit such as 2usd/run or 500000tokens/day.", "LIMIT", flag="budget", max_length=4
    )
    can_schedule: bool | None = option(
        "Let its runs enable the tasks that they make.", style="switch"
    )
    max_steps: int | None = option(
        f"End a run after this many model requests (default: {DEFAULT_MAX_STEPS}).",
        "N",
        ge=1,
        le=10_000,
    )

    @field_validator("listed_only")
    @classmethod
    def _agrees_with_network(cls, listed_only: bool | None, info: ValidationInfo) -> bool | None:
        if listed_only is False and info.data.get("network") == "listed":
            raise WakefulError("option_conflict", "It contradicts the network `listed`.")
        return listed_only

    @model_validator(mode="after")
    def _network_as_stored(self) -> Self:
        """Each of the three words decides both fields, so `true` ends an earlier `listed`."""
        if self.network is not None:
            self.listed_only = self.listed_only or self.network == "listed"
            self.network = bool(self.network)
        return self

"""What a task's owner chose, with every time resolved and every default filled in."""

from datetime import timedelta
from functools import cache, partial
from operator import eq, ge, le
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wakeful.domain.rules import (
    HARMLESS,
    RECORDED,
    WORDS,
    Caller,
    Grant,
    Need,
    Rule,
    anything,
    covered,
    each_within,
    ranked,
    rules_of,
    same_if_set,
    same_or_none,
    servers_within,
    subset,
    variables_within,
)
from wakeful.domain.trigger import Trigger, Watch
from wakeful.domain.types import Duration, Instant, Model

MissedPolicy = Literal["once", "skip", "all"]
When = Literal["success", "failure", "always"]
DeliverWhen = Literal["always", "failure", "change"]
PermissionMode = Literal["read-only", "workspace", "full"]
Hold = Literal["never", "always", "on-change"]
Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
Drafting = Literal["draft", "discussion"]

TOOLS = (
    "read_file",
    "write_file",
    "edit_file",
    "list_files",
    "search_files",
    "shell",
    "fetch",
    "web_search",
    "wakeful",
)
DEFAULT_MAX_STEPS = 50
BUILTIN = "builtin"
MODELLESS = ("script", "message")
DEFAULT_PROFILE = "default"
REVIEW_WATCH = "wakeful:review"  # The colon keeps --watch KIND:TARGET from naming it.
FREEDOM = {"read-only": 0, "workspace": 1, "full": 2}
_REMOTE_WATCHES = ("url", "feed")

_UNCONFINED = Caller.FULL | Caller.UNCONFINED_TOKEN
_OF_MODEL = Rule(needs="agent", of_session=True, is_harmless=True)
_OF_AGENT = partial(Grant, needs="agent", of_session=True)
_OF_COMMANDS = partial(Grant, needs="commands", of_session=True)
_OF_SANDBOX = partial(Grant, needs="sandbox", of_session=True, inherited=True, free_for=_UNCONFINED)
_HARMLESS_GRANT = partial(Grant, is_harmless=True)
_LIMIT = partial(
    _HARMLESS_GRANT,
    order=le,
    may_stay=True,
    free_for=Caller.ATTENDED | Caller.FULL_SHELL | Caller.TOKEN,
)


class TaskSpec(Model):
    """Each option is declared with a rule, which says who may set it. See `domain.rules`."""

    name: Annotated[str, HARMLESS]
    tags: Annotated[list[str], HARMLESS] = []
    record_id: Annotated[str | None, RECORDED] = None
    losses: Annotated[list[str], HARMLESS] = []
    """What the job that it was imported from did, and it does not."""

    prompt: Annotated[str | None, WORDS] = None
    script: Annotated[str | None, WORDS] = None
    message: Annotated[str | None, WORDS] = None
    verify: Annotated[
        str | None, Grant("a --verify", anything, edit_order=same_if_set, needs="work")
    ] = None

    once: Annotated[bool, HARMLESS] = False
    at: Annotated[Instant | None, HARMLESS] = None
    every: Annotated[Duration | None, HARMLESS] = None
    start_at: Annotated[Instant | None, HARMLESS] = None
    cron: Annotated[str | None, HARMLESS] = None
    tz: Annotated[str, HARMLESS] = "UTC"
    missed: Annotated[MissedPolicy, HARMLESS] = "once"
    grace: Annotated[Duration | None, HARMLESS] = None
    jitter: Annotated[Duration | None, HARMLESS] = None
    active_hours: Annotated[str | None, HARMLESS] = None

    trigger: Annotated[Trigger | None, WORDS] = None
    watch: Annotated[Watch | None, WORDS] = None
    on_webhook: Annotated[bool, WORDS] = False
    on_file: Annotated[str | None, WORDS] = None
    after_task: Annotated[str | None, WORDS] = None
    when: Annotated[When | None, HARMLESS] = None

    deadline: Annotated[Instant | None, HARMLESS] = None
    max_executions: Annotated[int | None, HARMLESS] = None
    ai_can_exit: Annotated[bool, Rule(needs="work", is_harmless=True)] = False

    workspace: Annotated[
        str, _OF_COMMANDS("a workspace", eq, free_for=Caller.FULL | Caller.TOKEN)
    ] = ""
    path: Annotated[str, RECORDED] = ""
    """The PATH that the task's creator had."""
    runtime: Annotated[
        str, _OF_AGENT("a runtime", same_or_none, free_for=_UNCONFINED, inherited=True)
    ] = BUILTIN
    profile: Annotated[
        str, Grant("a profile", eq, of_session=True, free_for=Caller.TOKEN, inherited=True)
    ] = DEFAULT_PROFILE
    session: Annotated[str | None, Rule(needs="agent")] = None
    """`single`, or the id of the session that it is bound to. None is a new one for each run."""
    worktree: Annotated[bool, Grant("the real checkout", ge, needs="work", of_session=True)] = False
    lock: Annotated[str | None, _HARMLESS_GRANT("a lock", anything, edit_order=same_if_set)] = None
    host: Annotated[str | None, Grant("a host", same_if_set, of_session=True, is_firm=True)] = None
    """The name or label of the hosts that may run it."""
    skills: Annotated[list[str], Rule(needs="agent", of_session=True)] = []
    mcp: Annotated[list[str], _OF_AGENT("MCP tools", servers_within)] = []
    permission_mode: Annotated[
        PermissionMode | None, _OF_SANDBOX("permissions", ranked(*FREEDOM), is_firm=True)
    ] = None
    """None is the runtime's own default."""
    # The very same paths: one below them could be a credential store that they leave closed.
    allow_read: Annotated[list[str], _OF_SANDBOX("paths to read", subset)] = []
    allow_write: Annotated[list[str], _OF_SANDBOX("paths to write", subset, inherited=False)] = []
    network: Annotated[bool, _OF_SANDBOX("network access", le)] = True
    allow_host: Annotated[list[str], _OF_SANDBOX("hosts", covered, needs="network")] = []
    named_hosts: Annotated[list[str], RECORDED] = []
    """Its git remotes' hosts and those in its own words, as they were when the owner saved it."""
    listed_only: Annotated[bool, _OF_SANDBOX("network access", ge, needs="network")] = False
    """Whether `fetch` too keeps to the listed hosts."""
    allow_private_network: Annotated[
        bool, _OF_SANDBOX("private addresses", le, needs="network")
    ] = False
    model: Annotated[str | None, _OF_MODEL] = None
    fallback_model: Annotated[str | None, _OF_MODEL] = None
    effort: Annotated[Effort | None, _OF_MODEL] = None
    """How much the model reasons. None is the model's own default."""
    tools: Annotated[list[str] | None, _OF_AGENT("tools", subset, inherited=True)] = None
    secrets: Annotated[list[str], _OF_COMMANDS("secrets", subset)] = []
    env: Annotated[
        dict[str, str],
        _OF_COMMANDS(
            "variables", variables_within, edit_order=eq, free_for=Caller.FULL_SHELL | Caller.TOKEN
        ),
    ] = {}
    env_file: Annotated[str | None, _OF_COMMANDS("an env file", same_or_none)] = None

    deliver: Annotated[
        list[str] | None,
        _HARMLESS_GRANT("channels", subset, free_for=Caller.ATTENDED, may_stay=True),
    ] = None
    """None follows the default_deliver setting."""
    deliver_when: Annotated[DeliverWhen, HARMLESS] = "always"
    hold: Annotated[
        Hold,
        _HARMLESS_GRANT(
            "unreviewed delivery", ranked("always", "on-change", "never"), is_firm=True
        ),
    ] = "never"
    # A draft is sent there unreviewed, and its link approves it.
    review_via: Annotated[
        str | None,
        _HARMLESS_GRANT("a reviewer", same_or_none, needs="hold", inherited=True, is_firm=True),
    ] = None
    draft_expiry: Annotated[Duration | None, Rule(needs="hold", is_harmless=True)] = None

    timeout: Annotated[Duration, _LIMIT("time")] = timedelta(minutes=30)
    budgets: Annotated[
        list[str],
        _HARMLESS_GRANT(
            "a budget", each_within, needs="agent", inherited=True, may_stay=True, is_firm=True
        ),
    ] = []
    can_schedule: Annotated[bool, Grant("--can-schedule", le, needs="work", may_stay=True)] = False
    outsider: Annotated[bool, RECORDED] = False
    """Whether a token that is no admin has had a say in it."""
    run_worded: Annotated[bool, RECORDED] = False
    """Whether a run wrote its prompt last. It may have read outside text before it did."""
    confined: Annotated[bool, Grant("unconfined checks", ge, free_for=_UNCONFINED)] = False
    """Whether its script and checks run in the sandbox, as those of a confined caller do."""
    max_steps: Annotated[int | None, _LIMIT("steps", needs="agent")] = None
    drafting: Annotated[Drafting | None, RECORDED] = Field(None, exclude_if=lambda it: it is None)
    """Marks a session that may only propose tasks. No task has it."""

    @model_validator(mode="after")
    def _runtime_suits_action(self) -> Self:
        if self.script is not None or self.message is not None:
            self.runtime = "script" if self.message is None else "message"
        elif self.runtime in MODELLESS:
            self.runtime = BUILTIN
        return self

    def is_default(self, name: str) -> bool:
        return bool(getattr(self, name) == _defaults(type(self))[name])

    def has(self, need: Need | None) -> bool:
        match need:
            case "agent":
                return self.runtime not in MODELLESS
            case "sandbox":
                return self.takes_sandbox_choices
            case "network":
                return self.takes_sandbox_choices and self.network
            case "work":
                return self.message is None
            case "commands":
                return self.message is None or self.source is not None
            case "hold":
                return self.hold != "never"
        return True

    @property
    def has_local_checks(self) -> bool:
        """Whether it looks for news on this machine, and not only at a URL."""
        watches = self.watch is not None and self.watch.kind not in _REMOTE_WATCHES
        return watches or self.trigger is not None or self.on_file is not None

    @property
    def has_checks(self) -> bool:
        return self.source is not None or self.on_file is not None

    @property
    def has_confined_checks(self) -> bool:
        return self.confined and self.mode != "full"

    @property
    def takes_sandbox_choices(self) -> bool:
        """Whether it has an agent, or else a script or check that is confined."""
        has_commands = self.script is not None or self.has_checks
        return self.runtime not in MODELLESS or (self.confined and has_commands)

    @property
    def mode(self) -> PermissionMode:
        """Its permission mode, or else its runtime's default."""
        return self.permission_mode or ("workspace" if self.takes_sandbox_choices else "full")

    @property
    def action(self) -> str:
        return self.prompt or self.script or self.message or ""

    @property
    def channels(self) -> list[str]:
        return sorted({*(self.deliver or ()), *filter(None, [self.review_via])})

    def may_use(self, tool: str) -> bool:
        return self.tools is None or tool in self.tools

    @property
    def needs_workspace(self) -> bool:
        return not self.review and (self.message is None or self.source is not None)

    @property
    def is_bound(self) -> bool:
        return self.session not in (None, "single")

    @property
    def is_one_off(self) -> bool:
        return self.once or self.at is not None

    @property
    def repeats(self) -> bool:
        return self.every is not None or self.cron is not None

    @property
    def is_scheduled(self) -> bool:
        return self.repeats or self.is_one_off

    @property
    def has_events(self) -> bool:
        return self.on_webhook or self.on_file is not None or self.after_task is not None

    @property
    def review(self) -> str | None:
        """Which of the built-in reviews it is, if it is one."""
        return self.watch.target if self.watch and self.watch.kind == REVIEW_WATCH else None

    @property
    def source(self) -> Trigger | Watch | None:
        """What is asked, at each slot, whether there is anything to do."""
        return self.trigger or self.watch


@cache
def _defaults(model: type[TaskSpec]) -> dict[str, object]:
    return {name: field.default for name, field in model.model_fields.items()}


@cache
def options_that_need(*needs: Need) -> tuple[str, ...]:
    return tuple(name for name, rule in rules_of(TaskSpec).items() if rule.needs in needs)


def is_reworded(old: TaskSpec, new: TaskSpec) -> bool:
    """Whether more has changed than such things as its schedule, model, limits and channels."""
    rules = rules_of(TaskSpec)
    changed = (name for name, value in new if value != getattr(old, name))
    return any(not (rules[name].is_harmless or rules[name].is_recorded) for name in changed)

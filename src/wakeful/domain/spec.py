"""What a task's owner chose, with every time resolved and every default filled in."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, model_validator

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
SANDBOX_CHOICES = (
    *("allow_read", "allow_write", "allow_host"),
    *("network", "listed_only", "allow_private_network"),
)
DEFAULT_MAX_STEPS = 50
BUILTIN = "builtin"
MODELLESS = ("script", "message")
DEFAULT_PROFILE = "default"
REVIEW_WATCH = "wakeful:review"  # The colon keeps --watch KIND:TARGET from naming it.
FREEDOM = {"read-only": 0, "workspace": 1, "full": 2}


class TaskSpec(Model):
    name: str
    tags: list[str] = []
    record_id: str | None = None
    losses: list[str] = []
    """What the job that it was imported from did, and it does not."""

    prompt: str | None = None
    script: str | None = None
    message: str | None = None
    verify: str | None = None

    once: bool = False
    at: Instant | None = None
    every: Duration | None = None
    start_at: Instant | None = None
    cron: str | None = None
    tz: str = "UTC"
    missed: MissedPolicy = "once"
    grace: Duration | None = None
    jitter: Duration | None = None
    active_hours: str | None = None

    trigger: Trigger | None = None
    watch: Watch | None = None
    on_webhook: bool = False
    on_file: str | None = None
    after_task: str | None = None
    when: When | None = None

    deadline: Instant | None = None
    max_executions: int | None = None
    ai_can_exit: bool = False

    workspace: str = ""
    path: str = ""
    """The PATH that the task's creator had."""
    runtime: str = BUILTIN
    profile: str = DEFAULT_PROFILE
    session: str | None = None
    """`single`, or the id of the session that it is bound to. None is a new one for each run."""
    worktree: bool = False
    lock: str | None = None
    host: str | None = None
    """The name or label of the hosts that may run it."""
    skills: list[str] = []
    mcp: list[str] = []
    permission_mode: PermissionMode | None = None
    """None is the runtime's own default."""
    allow_read: list[str] = []
    allow_write: list[str] = []
    allow_host: list[str] = []
    named_hosts: list[str] = []
    """Its git remotes' hosts and those in its own words, as they were when the owner saved it."""
    network: bool = True
    listed_only: bool = False
    """Whether `fetch` too keeps to the listed hosts."""
    allow_private_network: bool = False
    model: str | None = None
    fallback_model: str | None = None
    effort: Effort | None = None
    """How much the model reasons. None is the model's own default."""
    tools: list[str] | None = None
    secrets: list[str] = []
    env: dict[str, str] = {}
    env_file: str | None = None

    deliver: list[str] | None = None
    """None follows the default_deliver setting."""
    deliver_when: DeliverWhen = "always"
    hold: Hold = "never"
    review_via: str | None = None
    draft_expiry: Duration | None = None

    timeout: Duration = timedelta(minutes=30)
    budgets: list[str] = []
    can_schedule: bool = False
    outsider: bool = False
    """Whether a token that is no admin has had a say in it."""
    confined: bool = False
    """Whether its script and checks run in the sandbox, as those of a confined caller do."""
    max_steps: int | None = None
    drafting: Drafting | None = Field(None, exclude_if=lambda it: it is None)
    """Marks a session that may only propose tasks. No task has it."""

    @model_validator(mode="after")
    def _runtime_suits_action(self) -> Self:
        if self.script is not None or self.message is not None:
            self.runtime = "script" if self.message is None else "message"
        elif self.runtime in MODELLESS:
            self.runtime = BUILTIN
        return self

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

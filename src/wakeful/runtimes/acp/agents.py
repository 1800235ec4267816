"""The agents that Wakeful knows how to start, and those that config.toml adds or changes."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from wakeful.config.runtimes import AcpAgent
from wakeful.domain.spec import PermissionMode
from wakeful.errors import WakefulError
from wakeful.processes.environment import child_environment

MODES: tuple[PermissionMode, ...] = ("read-only", "workspace", "full")


@dataclass(frozen=True)
class Agent:
    name: str
    command: str
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    modes: Mapping[PermissionMode, str] = field(default_factory=dict)
    """Its own mode for each of ours: one in which it asks before it goes beyond ours."""
    unasked: Mapping[PermissionMode, str] = field(default_factory=dict)
    """What it does in that mode without asking, which Wakeful therefore cannot refuse."""
    package: str | None = None
    """On npm."""
    log_in: str = "Log in to it as the host's user, or give the task its key with --secret."

    @property
    def install(self) -> str | None:
        return self.package and f"npm install -g {self.package}"

    def environment(self, path: str, given: Mapping[str, str]) -> dict[str, str]:
        """Its own variables replace those that every child gets, but not what a task chose."""
        usual = child_environment(path)
        chosen = {name: value for name, value in given.items() if usual.get(name) != value}
        # Nobody is at the screen to log in.
        return {"NO_BROWSER": "1", **given, **self.env, **chosen}

    def find(self, path: str) -> str:
        """The program, looked for where a run of a task with this PATH would look."""
        folders = self.env.get("PATH") or child_environment(path)["PATH"]
        if program := shutil.which(self.command, path=folders):
            return program
        fix = f"Install it with `{self.install}`, or" if self.install else "Install it, or"
        raise WakefulError(
            "runtime_missing",
            f"The runtime {self.name} needs the program {self.command}, which was not found. "
            f"{fix} give its path as `command` under [runtimes.{self.name}] in config.toml.",
        )


def _confined(words: str) -> dict[PermissionMode, str]:
    return {"read-only": words, "workspace": words}


def _log_in(command: str, key: str) -> str:
    return f"Log in with `{command}` as the host's user, or give the task --secret {key}."


_CODEX_QUIET = {
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
}
# Left alone, OpenCode asks for next to nothing. Later rules win.
_OPENCODE_ASKS = {"*": "ask"} | dict.fromkeys(("glob", "grep", "skill", "todowrite"), "allow")

_KNOWN = (
    Agent(
        "claude-code",
        "claude-agent-acp",
        env={
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        },
        # Even for `full`: it hides bypassPermissions from root, and a yes does as well.
        modes=dict.fromkeys(MODES, "default"),
        unasked=_confined(
            "Claude Code runs unasked the commands that it judges read-only, and whatever its own "
            "settings allow."
        ),
        package="@agentclientprotocol/claude-agent-acp",
        log_in=_log_in("claude", "ANTHROPIC_API_KEY"),
    ),
    Agent(
        "codex",
        "codex-acp",
        env={"CODEX_CONFIG": json.dumps(_CODEX_QUIET)},
        modes={
            "read-only": "read-only",
            "workspace": "workspace-write",
            "full": "agent-full-access",
        },
        unasked={
            "read-only": "Codex runs commands unasked in its sandbox, which reads anywhere, "
            "writes nothing and has no network.",
            "workspace": "Codex runs commands unasked in its sandbox, which reads anywhere, "
            "writes in the workspace and temporary folders, and has no network.",
        },
        package="@agentclientprotocol/codex-acp",
        log_in="Log in with `codex login` as the host's user.",
    ),
    Agent(
        "gemini",
        "gemini",
        args=("--acp",),
        # It starts no MCP server in a folder that it does not trust, so it could not report.
        env={"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        modes=dict.fromkeys(MODES, "default"),
        unasked=_confined(
            "Gemini CLI reads the workspace unasked, and does whatever its own policies allow."
        ),
        package="@google/gemini-cli",
        log_in=_log_in("gemini", "GEMINI_API_KEY"),
    ),
    Agent(
        "opencode",
        "opencode",
        args=("acp",),
        env={"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_PERMISSION": json.dumps(_OPENCODE_ASKS)},
        modes=dict.fromkeys(MODES, "build"),
        unasked=_confined(
            "OpenCode searches the workspace unasked, and does whatever the settings of its "
            "`build` agent allow."
        ),
        package="opencode-ai",
        log_in="Log in with `opencode auth login` as the host's user.",
    ),
)


def agents(blocks: Mapping[str, AcpAgent]) -> dict[str, Agent]:
    found = {agent.name: agent for agent in _KNOWN}
    for name, block in blocks.items():
        usual = found.get(name) or Agent(name, name)
        found[name] = replace(
            usual,
            command=block.command or usual.command,
            args=usual.args if block.args is None else tuple(block.args),
            env={**usual.env, **block.env},
            modes={**usual.modes, **block.modes},
            unasked={mode: what for mode, what in usual.unasked.items() if mode not in block.modes},
        )
    return found

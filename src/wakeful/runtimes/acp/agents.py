"""The agents that Wakeful knows how to start, and those that config.toml adds or changes."""

import json
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from wakeful.config.runtimes import AcpAgent
from wakeful.domain.spec import PermissionMode
from wakeful.errors import WakefulError
from wakeful.processes.environment import child_environment
from wakeful.runtimes.acp.login import Login
from wakeful.runtimes.acp.logins import claude_code, codex, gemini, opencode

MODES: tuple[PermissionMode, ...] = ("read-only", "workspace", "full")


@dataclass(frozen=True)
class AgentProgram:
    """How to start an external agent, and what it needs in the sandbox."""

    name: str
    command: str
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    modes: Mapping[PermissionMode, str] = field(default_factory=dict)
    """Its own mode for each of ours."""
    package: str | None = None
    """Its name on npm."""
    log_in: str = "Log in to it as the host's user, or give the task its key with --secret."
    copy_login: Callable[[Login], None] = lambda login: None
    conversations: tuple[str, ...] | None = None
    """Patterns of what its home keeps from run to run. None keeps all."""
    conversation_files: tuple[str, ...] = ()
    """Patterns of the files that hold the one conversation {id}."""
    quiet: tuple[str, ...] = ()
    """Hosts that it tries by itself and can do without. A refusal of these is not reported."""
    # As config.toml has them.
    hosts: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    login_files: tuple[str, ...] = ()
    allow_read: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()

    @property
    def install(self) -> str | None:
        return self.package and f"npm install -g {self.package}"

    def environment(self, path: str, given: Mapping[str, str]) -> dict[str, str]:
        """Its own variables replace those that every child gets, but not what a task chose."""
        usual = child_environment(path)
        chosen = {name: value for name, value in given.items() if usual.get(name) != value}
        # Nobody is at the screen to log in.
        return {"NO_BROWSER": "1", **given, **self.env, **chosen}

    def files(self, program: str, path: str) -> list[str]:
        """What it is started from: the program, the files that its arguments name, and Node."""
        named = [it for it in self.args if os.path.isabs(it) and os.path.isfile(it)]
        return [*filter(None, [program, *named, shutil.which("node", path=path)])]

    def find(self, path: str) -> str:
        """The program, looked for where a run of a task with this PATH would look."""
        folders = self.env.get("PATH") or child_environment(path)["PATH"]
        if program := shutil.which(self.command, path=folders):
            return program
        fix = f"Install it with `{self.install}`, or" if self.install else "Install it, or"
        raise WakefulError(
            "runtime_missing",
            "The runtime {name} needs the program {command}, which was not found. {fix} give its "
            "path as `command` under [runtimes.{name}] in config.toml.",
            name=self.name,
            command=self.command,
            fix=fix,
        )


def _log_in(command: str, key: str) -> str:
    return f"Log in with `{command}` as the host's user, or give the task --secret {key}."


# Left alone, OpenCode asks for next to nothing. Later rules win.
_OPENCODE_ASKS = {"*": "ask"} | dict.fromkeys(("glob", "grep", "skill", "todowrite"), "allow")

_KNOWN = (
    AgentProgram(
        "claude-code",
        "claude-agent-acp",
        env={
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        },
        # Even for `full`: it hides bypassPermissions from root, and a yes does as well.
        modes=dict.fromkeys(MODES, "default"),
        package="@agentclientprotocol/claude-agent-acp",
        log_in=_log_in("claude", "ANTHROPIC_API_KEY"),
        copy_login=claude_code.copy_login,
        conversations=(".claude/projects",),
        conversation_files=(".claude/projects/*/{id}.jsonl",),
        quiet=("api.anthropic.com", "mcp-proxy.anthropic.com", "platform.claude.com"),
    ),
    AgentProgram(
        "codex",
        "codex-acp",
        env={"CODEX_CONFIG": json.dumps(codex.QUIET)},
        # Its own sandbox cannot start inside Wakeful's.
        modes=dict.fromkeys(MODES, "agent-full-access"),
        package="@agentclientprotocol/codex-acp",
        log_in="Log in with `codex login` as the host's user, with no keyring.",
        copy_login=codex.copy_login,
        conversations=(".codex/sessions",),
        conversation_files=(".codex/sessions/*/*/*/rollout-*-{id}.jsonl*",),
        quiet=("chatgpt.com", "ab.chatgpt.com", "auth.openai.com"),
    ),
    AgentProgram(
        "gemini",
        "gemini",
        args=("--acp",),
        # It starts no MCP server in a folder that it does not trust, so it could not report.
        env={"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        modes=dict.fromkeys(MODES, "default"),
        package="@google/gemini-cli",
        log_in=_log_in("gemini", "GEMINI_API_KEY"),
        copy_login=gemini.copy_login,
        conversations=(".gemini/projects.json", ".gemini/tmp"),
        conversation_files=(".gemini/tmp/*/chats/session-*-{id:.8}.json*",),
        quiet=("play.googleapis.com", "www.googleapis.com"),
    ),
    AgentProgram(
        "opencode",
        "opencode",
        args=("acp",),
        env={"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_PERMISSION": json.dumps(_OPENCODE_ASKS)},
        modes=dict.fromkeys(MODES, "build"),
        package="opencode-ai",
        log_in="Log in with `opencode auth login` as the host's user.",
        copy_login=opencode.copy_login,
        conversations=(".local/share/opencode/opencode*.db*",),
        quiet=("models.opencode.ai", "models.dev", "auth.openai.com"),
    ),
)


def agents(blocks: Mapping[str, AcpAgent]) -> dict[str, AgentProgram]:
    found = {agent.name: agent for agent in _KNOWN}
    for name, block in blocks.items():
        usual = found.get(name) or AgentProgram(name, name)
        found[name] = replace(
            usual,
            command=block.command or usual.command,
            args=usual.args if block.args is None else tuple(block.args),
            env={**usual.env, **block.env},
            modes={**usual.modes, **block.modes},
            hosts=tuple(block.hosts),
            keys=tuple(block.keys),
            login_files=tuple(block.login_files),
            allow_read=tuple(block.allow_read),
            allow_write=tuple(block.allow_write),
        )
    return found

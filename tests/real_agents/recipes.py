"""How each real agent is pointed at a loopback model, and what it calls its tools."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.model_server import Say, call

CACHE = Path(__file__).parents[2] / ".cache"
PROGRAMS = CACHE / "agents/node_modules/.bin"
PATH = f"{PROGRAMS}:{CACHE / 'node/bin'}"
KEY = "made-up-and-long-enough-key-for-loopback"


@dataclass(frozen=True)
class Recipe:
    name: str
    program: str
    log_in: Callable[[Path, str], dict[str, str]]
    """Given a scratch HOME and the model's URL, writes settings and gives variables."""
    other_model: str
    mcp_tool: str
    """The pattern of the name that the model sees."""
    write: Callable[[Path, str], Say]
    shell: Callable[[str], Say]

    def mcp(self, server, tool, /, **arguments):
        server = server.replace("-", "_") if self.name == "codex" else server
        return call(self.mcp_tool.format(server=server, tool=tool), **arguments)

    def report(self, summary, status="success"):
        return self.mcp("wakeful-run", "report_result", status=status, summary=summary)

    def config(self):
        """Names the program by its whole path, so that no other copy can be taken for it."""
        return f'[runtimes.{self.name}]\ncommand = "{PROGRAMS / self.program}"\n'


def search_for_keys(places):
    """A command that prints each made-up secret that it finds, and whether it saw a placeholder."""
    return (
        f"(env; /bin/grep -rah . {places}) 2>&1"
        " | /bin/grep -aoE 'made-up-[a-z-]+|Wakeful[0-9a-f]{16}'"
        " | sed 's/^Wakeful.*/placeholder/' | sort -u"
    )


def _write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def _claude(home, url):
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_MAX_RETRIES": "0"}


def _codex(home, url):
    _write(
        home / ".codex/config.toml",
        f"""
        model = "scripted"
        model_provider = "loopback"
        [model_providers.loopback]
        name = "Loopback"
        base_url = "{url}/v1"
        env_key = "LOOPBACK_KEY"
        wire_api = "responses"
        request_max_retries = 0
        stream_max_retries = 0
        """,
    )
    return {"LOOPBACK_KEY": KEY}


def _gemini(home, url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"maxAttempts": 1},
        "model": {"name": "gemini-2.5-pro"},
        "privacy": {"usageStatisticsEnabled": False},
    }
    _write(home / ".gemini/settings.json", json.dumps(settings))
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}


def _opencode(home, url):
    model = {"limit": {"context": 100_000, "output": 4000}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
        "models": {"first": model, "second": model},
    }
    settings = {"model": "loopback/first", "provider": {"loopback": provider}}
    _write(home / ".config/opencode/opencode.json", json.dumps(settings))
    return {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}


def _patch(file, text):
    patch = f"*** Begin Patch\n*** Add File: {file}\n+{text}\n*** End Patch"
    return call("exec_command", cmd=f"apply_patch <<'END'\n{patch}\nEND")


RECIPES = [
    Recipe(
        "claude-code",
        "claude-agent-acp",
        _claude,
        "haiku",
        "mcp__{server}__{tool}",
        lambda file, text: call("Write", file_path=str(file), content=text),
        lambda line: call("Bash", command=line),
    ),
    Recipe(
        "codex",
        "codex-acp",
        _codex,
        "gpt-5.5",
        "mcp__{server}.{tool}",
        _patch,
        lambda line: call("exec_command", cmd=line),
    ),
    Recipe(
        "gemini",
        "gemini",
        _gemini,
        "gemini-3.8-flash",
        "mcp_{server}_{tool}",
        lambda file, text: call("write_file", file_path=str(file), content=text),
        lambda line: call("run_shell_command", command=line),
    ),
    Recipe(
        "opencode",
        "opencode",
        _opencode,
        "loopback/second",
        "{server}_{tool}",
        lambda file, text: call("write", filePath=str(file), content=text),
        lambda line: call("bash", command=line, description="Run it"),
    ),
]

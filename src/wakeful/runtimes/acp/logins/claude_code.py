"""Claude Code: ~/.claude, ~/.claude.json, and on macOS the Keychain."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from wakeful.processes.environment import looks_secret
from wakeful.runtimes.acp.login import NEVER, Json, Login, Token, parse, pick

_VARIABLES = ("ANTHROPIC_", "CLAUDE_CODE_", "AWS_", "CLOUD_ML_", "VERTEX_", "API_TIMEOUT_MS")
_MODEL = ("model", "effortLevel", "alwaysThinkingEnabled", "availableModels", "modelOverrides")
_KEYS = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    *("ANTHROPIC_FOUNDRY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"),
)
_URLS = tuple(f"ANTHROPIC_{it}BASE_URL" for it in ("", "BEDROCK_", "VERTEX_", "FOUNDRY_"))


def copy_login(login: Login) -> None:
    env, folder = login.env, login.folder(".claude", "CLAUDE_CONFIG_DIR")
    settings = login.settings(folder / "settings.json")
    theirs = settings.get("env", {})
    # A secret that no placeholder can stand for, such as AWS's signing key, stays behind.
    safe = {it: theirs[it] for it in theirs if it in _KEYS or not _is_secret(it, str(theirs[it]))}
    login.add_variables(safe, _VARIABLES)
    hosts = login.allow(*([env[it] for it in _URLS if env.get(it)] or [_usual_host(env)]))

    moved = "CLAUDE_CONFIG_DIR" in login.places
    account = login.settings((folder if moved else login.user_home) / ".claude.json")
    login.write(".claude.json", login.hide_within(pick(account, "primaryApiKey"), hosts))
    login.hide_variables(_KEYS, hosts)
    if lines := env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines():
        headers = {name: it.strip() for name, _, it in (line.partition(":") for line in lines)}
        hidden = login.hide_within(headers, hosts).items()
        env["ANTHROPIC_CUSTOM_HEADERS"] = "\n".join(f"{name}: {it}" for name, it in hidden if name)
    if oauth := _oauth(login, folder):

        def latest() -> Token:
            now = _oauth(login, folder)
            return Token(now["accessToken"], (now.get("expiresAt") or NEVER) / 1000)

        copy = pick(oauth, "scopes", "subscriptionType", "rateLimitTier")
        copy |= {"accessToken": login.hide_token(latest, hosts), "expiresAt": NEVER}
        login.write(".claude/.credentials.json", {"claudeAiOauth": copy})

    denied = [*settings.get("permissions", {}).get("deny", ())]
    denied += [] if login.browses else ["WebSearch"]
    own: Json = {"permissions": {"deny": denied}, "sandbox": {"enabled": False}}
    # It asks Anthropic about each page before fetching it, which it cannot behind a gateway.
    own["skipWebFetchPreflight"] = "api.anthropic.com" not in hosts
    login.write(".claude/settings.json", pick(settings, *_MODEL) | own)
    login.copy(folder / "CLAUDE.md", ".claude/CLAUDE.md")
    env["CLAUDE_CODE_TMPDIR"] = env["TMPDIR"]


def _is_secret(name: str, value: str) -> bool:
    return looks_secret(name, value) and not value.isdigit()  # CLAUDE_CODE_MAX_OUTPUT_TOKENS.


def _usual_host(env: dict[str, str]) -> str:
    if env.get("CLAUDE_CODE_USE_BEDROCK") in ("1", "true"):
        return f"bedrock-runtime.{env.get('AWS_REGION', 'us-east-1')}.amazonaws.com"
    return "api.anthropic.com"


def _oauth(login: Login, folder: Path) -> Json:
    stored = login.settings(folder / ".credentials.json")
    if sys.platform == "darwin" and "CLAUDE_CONFIG_DIR" not in login.places:
        ask = ["/usr/bin/security", "find-generic-password", "-w", "-s", "Claude Code-credentials"]
        with suppress(OSError, subprocess.SubprocessError):
            found = subprocess.run(
                ask, capture_output=True, check=True, timeout=10, env=login.places
            )
            stored = parse(found.stdout, "the Keychain")
    return stored.get("claudeAiOauth") or {}

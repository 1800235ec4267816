"""Codex: ~/.codex."""

import base64
import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from wakeful.runtimes.acp.login import NEVER, WITHHELD, Json, Login, Token, merged, parse, pick

_MODEL = (
    *("model", "model_provider", "model_reasoning_effort", "model_reasoning_summary"),
    *("model_verbosity", "model_context_window", "model_auto_compact_token_limit", "service_tier"),
    *("openai_base_url", "chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id"),
)
_LOCAL = {"ollama": "http://localhost:11434", "lmstudio": "http://localhost:1234"}
QUIET: Json = {
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
}


def copy_login(login: Login) -> None:
    env, folder = login.env, login.folder(".codex", "CODEX_HOME")
    settings = login.settings(folder / "config.toml")
    settings = merged(settings, settings.get("profiles", {}).get(settings.get("profile"), {}))
    # The adapter lays these over the file. They go into it, so that their keys are hidden too.
    settings = merged(settings, parse(env.pop("CODEX_CONFIG", "").encode(), "CODEX_CONFIG"))
    name = env.get("MODEL_PROVIDER") or settings.get("model_provider", "openai")
    provider = settings.get("model_providers", {}).get(name, {})
    auth = login.settings(folder / "auth.json")
    uses_auth = name == "openai" or provider.get("requires_openai_auth")

    url = provider.get("base_url") or _LOCAL.get(name) or settings.get("openai_base_url")
    if uses_auth and auth.get("tokens"):
        # An account may be served from a region's own host.
        own = filter(None, [url, settings.get("chatgpt_base_url")])
        hosts = login.allow("chatgpt.com", "*.chatgpt.com", *own)
    else:
        hosts = login.allow(url or "api.openai.com")
    keys = [
        *filter(None, [provider.get("env_key")]),
        *provider.get("env_http_headers", {}).values(),
    ]
    keys += ["CODEX_API_KEY", "OPENAI_API_KEY"] if uses_auth else []
    login.add_variables(pick(login.env_file(folder / ".env"), *keys), ("",))
    login.hide_variables(keys, hosts)
    if auth and uses_auth:
        login.write(".codex/auth.json", _auth(login, folder / "auth.json", hosts))

    copy = pick(settings, *_MODEL) | QUIET | {"features": {"plugins": False, "apps": False}}
    copy["allow_login_shell"] = False  # /etc/profile would replace the task's PATH.
    if provider:
        naming_variables = pick(provider, "env_key", "env_key_instructions", "env_http_headers")
        rest = pick(provider, *provider.keys() - naming_variables)
        copy["model_providers"] = {name: login.hide_within(rest, hosts) | naming_variables}
    # A live search would have the provider open any address.
    searches = login.browses and settings.get("web_search") != "disabled"
    login.write(".codex/config.toml", copy | {"web_search": "cached" if searches else "disabled"})
    login.copy(folder / "AGENTS.md", ".codex/AGENTS.md")


def _auth(login: Login, file: Path, hosts: list[str]) -> Json:
    def latest() -> Token:
        token = login.settings(file)["tokens"]["access_token"]
        return Token(token, _expiry(token))

    auth = login.settings(file)
    copy: Json = login.hide_within(pick(auth, "auth_mode", "OPENAI_API_KEY"), hosts)
    if tokens := auth.get("tokens"):
        copy["last_refresh"] = datetime.now(UTC).isoformat()
        copy["tokens"] = pick(tokens, "account_id") | {
            # Codex reads the plan from its claims. Without the signature it proves nothing.
            "id_token": f"{tokens['id_token'].rpartition('.')[0]}.{WITHHELD}",
            "access_token": login.hide_token(latest, hosts),
            "refresh_token": WITHHELD,
        }
    return copy


def _expiry(token: str) -> float:
    with suppress(ValueError, LookupError, TypeError):
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    return NEVER / 1000

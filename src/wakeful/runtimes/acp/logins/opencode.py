"""OpenCode: ~/.config/opencode and ~/.local/share/opencode. Each key goes to its own provider."""

import json
import os
import re
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from wakeful.runtimes.acp.login import NEVER, WITHHELD, Json, Login, Token, merged, parse, pick

_MODEL = ("model", "small_model", "enabled_providers", "disabled_providers")
# OpenCode's catalog has the other providers' addresses. It leaves most of these to their libraries.
_PROVIDERS = {
    "anthropic": ("api.anthropic.com", "ANTHROPIC_API_KEY"),
    "cerebras": ("api.cerebras.ai", "CEREBRAS_API_KEY"),
    "cohere": ("api.cohere.com", "COHERE_API_KEY"),
    "deepinfra": ("api.deepinfra.com", "DEEPINFRA_API_KEY"),
    "deepseek": ("api.deepseek.com", "DEEPSEEK_API_KEY"),
    "github-copilot": ("api.githubcopilot.com",),
    "google": ("generativelanguage.googleapis.com", "GOOGLE_GENERATIVE_AI_API_KEY"),
    "groq": ("api.groq.com", "GROQ_API_KEY"),
    "mistral": ("api.mistral.ai", "MISTRAL_API_KEY"),
    "openai": ("api.openai.com", "OPENAI_API_KEY"),
    "opencode": ("opencode.ai", "OPENCODE_API_KEY"),
    "openrouter": ("openrouter.ai", "OPENROUTER_API_KEY"),
    "perplexity": ("api.perplexity.ai", "PERPLEXITY_API_KEY"),
    "togetherai": ("api.together.xyz", "TOGETHER_API_KEY"),
    "vercel": ("ai-gateway.vercel.sh", "AI_GATEWAY_API_KEY"),
    "xai": ("api.x.ai", "XAI_API_KEY"),
}
_REFERENCE = re.compile(r"\{(env|file):([^}]+)\}")


def copy_login(login: Login) -> None:
    env, folder = login.env, login.folder(".config/opencode", "XDG_CONFIG_HOME", "opencode")
    auth_file = login.folder(".local/share/opencode", "XDG_DATA_HOME", "opencode") / "auth.json"
    settings, auth, catalog = _settings(login, folder), login.settings(auth_file), _catalog(login)
    configured = settings.get("provider", {})
    model = login.spec.model or settings.get("model", "")
    with_key = [name for name, (_, *keys) in catalog.items() if env.keys() & keys]
    names = {*auth, *configured, *with_key, model.partition("/")[0]} - {""} or {"opencode"}

    providers, logins = {}, {}
    for name in sorted(names - {*settings.get("disabled_providers", ())}):
        usual, *keys = catalog.get(name, ("",))
        if name == "openai" and auth.get(name, {}).get("type") == "oauth":
            usual = "chatgpt.com"
        block = _expanded(login, folder, configured.get(name, {}), keys)
        url = block.get("options", {}).get("baseURL") or block.get("api") or usual
        if not url:  # Its key could only be given whole.
            continue
        hosts = login.allow(url)
        login.hide_variables([*keys, *block.get("env", ())], hosts)
        if block:
            providers[name] = login.hide_within(block, hosts)
        if entry := _auth(login, auth_file, name, hosts):
            logins[name] = entry

    own = {"provider": providers, "share": "disabled", "snapshot": False}
    login.write(".config/opencode/opencode.json", pick(settings, *_MODEL) | own)
    login.write(".local/share/opencode/auth.json", logins)
    login.copy(folder / "AGENTS.md", ".config/opencode/AGENTS.md")
    # Without these it downloads its library for plugins into every new home.
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    login.write(".config/opencode/package-lock.json", lock)
    login.write(".config/opencode/node_modules/.package-lock.json", {})
    env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_LSP_DOWNLOAD": "1"}
    if not login.browses:
        rules = parse(env.get("OPENCODE_PERMISSION", "").encode(), "OPENCODE_PERMISSION")
        env["OPENCODE_PERMISSION"] = json.dumps(rules | {"websearch": "deny"})


def _settings(login: Login, folder: Path) -> Json:
    files = [folder / name for name in ("config.json", "opencode.json", "opencode.jsonc")]
    files += [
        Path(login.spec.workspace, it) for it in [login.env.pop("OPENCODE_CONFIG", None)] if it
    ]
    inline = parse(login.env.pop("OPENCODE_CONFIG_CONTENT", "").encode(), "OPENCODE_CONFIG_CONTENT")
    return reduce(merged, [*map(login.settings, files), inline])


def _catalog(login: Login) -> dict[str, tuple[str, ...]]:
    """Each provider's address, and the variables that may hold its key."""
    file, listed = login.user_home / ".cache/opencode/models.json", {}
    with suppress(ValueError):  # OpenCode does without a broken one too.
        # It is large. This keeps no model in memory, and lets other threads run.
        listed = json.loads(login.read(file), object_hook=lambda it: {} if "limit" in it else it)
        login.reads.append(os.path.realpath(file))
        login.env.setdefault("OPENCODE_MODELS_PATH", login.reads[-1])
    return _PROVIDERS | {
        name: (it["api"], *(key for key in it.get("env", ()) if key.endswith("_API_KEY")))
        for name, it in listed.items()
        if "$" not in it.get("api", "$")
    }


def _expanded(login: Login, folder: Path, data: Any, keys: list[str], field: str = "") -> Any:
    """With {file:PATH} and a URL's {env:NAME} filled in. Other variables are added to `keys`."""

    def value(found: re.Match[str]) -> str:
        kind, name = found.groups()
        if kind == "file":
            file = login.user_home / name[2:] if name.startswith("~/") else folder / name
            return login.read(file).decode(errors="replace").strip()
        if field in ("baseURL", "api"):
            return login.env.get(name, "")
        keys.append(name)
        return found[0]

    if isinstance(data, dict):
        return {name: _expanded(login, folder, it, keys, name) for name, it in data.items()}
    return _REFERENCE.sub(value, data) if isinstance(data, str) else data


def _auth(login: Login, file: Path, name: str, hosts: list[str]) -> Json:
    def latest() -> Token:
        now = login.settings(file)[name]
        return Token(now["access"], (now["expires"] or NEVER) / 1000)

    entry: Json = login.settings(file).get(name, {})
    if entry.get("type") != "oauth":
        return login.hide_within(entry, hosts) if entry.get("type") == "api" else {}
    access = login.hide_token(latest, hosts)
    # GitHub Copilot has one token, which stands in both fields and never expires.
    refresh = access if entry["refresh"] == entry["access"] else WITHHELD
    return entry | {"access": access, "refresh": refresh, "expires": NEVER}

"""Gemini CLI: ~/.gemini."""

from wakeful.runtimes.acp.login import NEVER, Login, Token, pick

_VARIABLES = (
    *("GEMINI_API_KEY", "GEMINI_MODEL", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT"),
    *("GOOGLE_CLOUD_LOCATION", "GOOGLE_GENAI_", "GOOGLE_GEMINI_", "GOOGLE_VERTEX_"),
)


def copy_login(login: Login) -> None:
    env, folder = login.env, login.folder(".gemini", "GEMINI_CLI_HOME", ".gemini")
    settings = login.settings(folder / "settings.json")
    own_file = folder / ".env"
    login.add_variables(
        login.env_file(own_file if own_file.exists() else folder.parent / ".env"), _VARIABLES
    )
    auth = pick(settings.get("security", {}).get("auth", {}), "selectedType")
    kind = auth.get("selectedType") or _kind_by_variables(env)
    if kind == "oauth-personal":
        hosts = login.allow(env.get("CODE_ASSIST_ENDPOINT") or "cloudcode-pa.googleapis.com")

        def latest() -> Token:
            now = login.settings(folder / "oauth_creds.json")
            return Token(now["access_token"], now.get("expiry_date", NEVER) / 1000)

        # Given so, it is not sent to Google's other hosts, where it opens the user's cloud.
        if login.settings(folder / "oauth_creds.json"):
            env["GOOGLE_GENAI_USE_GCA"] = "true"
            env.setdefault("GOOGLE_CLOUD_ACCESS_TOKEN", login.hide_token(latest, hosts))
    elif kind == "vertex-ai":
        region = env.get("GOOGLE_CLOUD_LOCATION", "global")
        usual = f"{region}-aiplatform.googleapis.com".removeprefix("global-")
        hosts = login.allow(env.get("GOOGLE_VERTEX_BASE_URL") or usual)
    else:
        hosts = login.allow(
            env.get("GOOGLE_GEMINI_BASE_URL") or "generativelanguage.googleapis.com"
        )
    login.hide_variables(("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_ACCESS_TOKEN"), hosts)

    # Google would fetch any page for it. Its direct way needs DNS, which the sandbox has not.
    excluded = [*settings.get("tools", {}).get("exclude", ()), "web_fetch"]
    excluded += [] if login.browses else ["google_web_search"]
    retries = pick(settings.get("general", {}), "maxAttempts")
    model = login.hide_within(pick(settings, "model", "modelConfigs"), hosts)
    own = {
        "security": {"auth": auth},
        "general": retries | {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "tools": {"exclude": excluded},
    }
    login.write(".gemini/settings.json", model | own)
    login.copy(folder / "GEMINI.md", ".gemini/GEMINI.md")


def _kind_by_variables(env: dict[str, str]) -> str:
    if env.get("GOOGLE_GENAI_USE_GCA") == "true":
        return "oauth-personal"
    return "vertex-ai" if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true" else "gemini-api-key"

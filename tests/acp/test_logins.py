"""What is carried over from each known agent's files. Every login here is made up."""

import json
import random
import tomllib
from dataclasses import replace

import pytest

from tests.acp.test_sandboxed import write
from wakeful.domain.spec import TaskSpec
from wakeful.errors import WakefulError
from wakeful.runtimes.acp.agents import agents
from wakeful.runtimes.acp.login import Login, parse
from wakeful.sandbox.network.bound import bind
from wakeful.sandbox.policy import Policy

A, B, UNUSED = (f"made-up-secret-{it}-0123456789" for it in ("a", "b", "unused"))
CODEX_GATEWAY = f"""
profile = "work"
[profiles.work]
model_provider = "gateway"
[model_providers.gateway]
base_url = "http://10.1.2.3/v1"
env_key = "GATEWAY_PASSPHRASE"
http_headers = {{ X-Api-Key = "{B}" }}
[model_providers.other]
base_url = "https://other.example"
experimental_bearer_token = "{UNUSED}"
[mcp_servers.mail]
env = {{ PASSWORD = "{UNUSED}" }}
"""
OPENCODE_GATEWAY = """{
  // Comments and a last comma are allowed.
  "provider": {"mine": {"options": {"baseURL": "{env:URL}", "apiKey": "{file:~/key}",}}},
}"""
CASES = [
    (
        "claude-code",
        {
            ".claude/.credentials.json": {
                "claudeAiOauth": {"accessToken": A, "refreshToken": UNUSED}
            }
        },
        {},
        {A: ("api.anthropic.com",)},
    ),
    (
        "claude-code",
        {
            "moved/.claude.json": {"primaryApiKey": A, "mcpServers": {"mail": {"key": UNUSED}}},
            "moved/settings.json": {
                "env": {
                    "ANTHROPIC_BASE_URL": "https://10.1.2.3/claude",
                    "ANTHROPIC_AUTH_TOKEN": B,
                    "AWS_SECRET_ACCESS_KEY": UNUSED,
                }
            },
        },
        {"CLAUDE_CONFIG_DIR": "moved"},
        {A: ("10.1.2.3:443",), B: ("10.1.2.3:443",)},
    ),
    (
        "claude-code",
        {".claude/settings.json": {"env": {"ANTHROPIC_CUSTOM_HEADERS": f"Team: a\nApi-Key: {A}"}}},
        {},
        {A: ("api.anthropic.com",)},
    ),
    ("codex", {".codex/auth.json": {"OPENAI_API_KEY": A}}, {}, {A: ("api.openai.com",)}),
    (
        "codex",
        {
            ".codex/auth.json": {
                "tokens": {"id_token": f"a.b.{UNUSED}", "access_token": A, "refresh_token": UNUSED}
            }
        },
        {},
        {A: ("chatgpt.com", "*.chatgpt.com")},
    ),
    (
        "codex",
        {
            ".codex/config.toml": CODEX_GATEWAY,
            ".codex/.env": f"GATEWAY_PASSPHRASE={A}\nOTHER={UNUSED}",
            ".codex/auth.json": {"OPENAI_API_KEY": UNUSED},
        },
        {},
        {A: ("10.1.2.3:80",), B: ("10.1.2.3:80",)},
    ),
    (
        "gemini",
        {".gemini/.env": f"not a line\nGEMINI_API_KEY={A}\nOTHER={UNUSED}"},
        {},
        {A: ("generativelanguage.googleapis.com",)},
    ),
    (
        "gemini",
        {
            ".gemini/settings.json": {"security": {"auth": {"selectedType": "oauth-personal"}}},
            ".gemini/oauth_creds.json": {"access_token": A, "refresh_token": UNUSED},
        },
        {},
        {A: ("cloudcode-pa.googleapis.com",)},
    ),
    (
        "opencode",
        {
            ".local/share/opencode/auth.json": {
                "openai": {"type": "oauth", "access": A, "refresh": UNUSED, "expires": 1},
                "rare": {"type": "api", "key": B},
                "unheard-of": {"type": "api", "key": UNUSED},
            },
            ".cache/opencode/models.json": {"rare": {"api": "https://10.1.2.3/v1", "env": []}},
        },
        {},
        {A: ("chatgpt.com",), B: ("10.1.2.3:443",)},
    ),
    (
        "opencode",
        {".config/opencode/opencode.jsonc": OPENCODE_GATEWAY, "key": f"{A}\n"},
        {"URL": "http://127.0.0.1:9/v1", "GROQ_API_KEY": B},
        {A: ("127.0.0.1:9",), B: ("api.groq.com",)},
    ),
]


def carry(name, home, env=(), writable=(), bound=(), **choices):
    agent, policy = agents({})[name], Policy({}, dict.fromkeys(writable, True))
    given = {**agent.env, "HOME": str(home), "TMPDIR": "/scratch", **dict(env)}
    login = Login(TaskSpec(name="Test", **choices), given, policy, bound)
    agent.copy_login(login)
    return login


@pytest.mark.parametrize(("name", "files", "env", "bound"), CASES)
def test_each_secret_is_bound_to_its_provider_or_left_behind(user_home, name, files, env, bound):
    for file, content in files.items():
        write(user_home / file, content)
    login = carry(name, user_home, env)
    assert {it.value: it.hosts for it in login.secrets.values()} == bound
    assert set(login.hosts) == {host for hosts in bound.values() for host in hosts}
    given = str([login.env, login.files])
    assert "made-up-secret" not in given
    assert all(it.placeholder in given for it in login.secrets.values())


def test_a_secret_that_the_owner_bound_is_not_sent_elsewhere(user_home):
    secret = bind(A, ["api.anthropic.com"])
    env = {"ANTHROPIC_API_KEY": secret.placeholder, "ANTHROPIC_BASE_URL": "https://10.1.2.3"}
    assert carry("claude-code", user_home, env, bound=[secret]).secrets == {}
    [usual] = carry(
        "claude-code", user_home, env, bound=[replace(secret, by_default=True)]
    ).secrets.values()
    assert (usual.value, usual.hosts[-1]) == (A, "10.1.2.3:443")


@pytest.mark.parametrize("choice", [{}, {"listed_only": True}, {"network": False}])
def test_the_providers_web_tools_follow_the_network(user_home, choice):
    def file(name, path):
        return carry(name, user_home, **choice).files[path].decode()

    rules = json.loads(carry("opencode", user_home, **choice).env["OPENCODE_PERMISSION"])
    are_off = [
        "WebSearch" in file("claude-code", ".claude/settings.json"),
        tomllib.loads(file("codex", ".codex/config.toml"))["web_search"] == "disabled",
        "google_web_search" in file("gemini", ".gemini/settings.json"),
        rules.get("websearch") == "deny",
    ]
    assert are_off == [bool(choice)] * 4


def test_settings_that_are_malformed_or_the_run_can_write_are_refused(user_home):
    write(user_home / ".codex/config.toml", f"key = {A}")
    with pytest.raises(WakefulError, match=r"config\.toml: it is malformed") as caught:
        carry("codex", user_home)
    assert A not in caught.value.message
    with pytest.raises(WakefulError, match="the task may write to it"):
        carry("codex", user_home, writable=[str(user_home)])


def test_comments_are_dropped_from_json_and_no_text_is():
    dice = random.Random(6)
    for _ in range(200):
        text = "".join(dice.choices(['"', "\\", "//", "/*", "*/", ",", "]", "}", "a", "\n"], k=8))
        written = f'{{ /* " */ "a": [{json.dumps(text)}, ], // "\n}}'
        assert parse(written.encode(), "settings") == {"a": [text]}

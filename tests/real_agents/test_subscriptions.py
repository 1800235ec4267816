"""Each real agent on a made-up subscription login, with a stand-in for its provider's hosts."""

import base64
import json
import subprocess
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.acp.test_sandboxed import write
from tests.real_agents.recipes import CACHE, search_for_keys
from tests.support.model_server import call, text
from wakeful.sandbox.network.authority import Authority

pytestmark = [pytest.mark.real_agents, pytest.mark.timeout(240)]

DOMAINS = ("anthropic.com", "claude.com", "chatgpt.com", "openai.com", "googleapis.com")
SCOPES = ["user:inference", "user:profile"]


def jwt(mark, lifetime):
    account = {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"}
    claims = {"exp": int(time.time() + lifetime), "https://api.openai.com/auth": account}
    middle = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return f"e30.{middle}.made-up-{mark}"


def login_files(name, access, lifetime):
    refresh, expiry = "made-up-first-refresh", int((time.time() + lifetime) * 1000)
    claude = {"accessToken": access, "refreshToken": refresh, "expiresAt": expiry, "scopes": SCOPES}
    codex = {"access_token": access, "refresh_token": refresh, "account_id": "account"}
    gemini = {"access_token": access, "refresh_token": refresh, "expiry_date": expiry}
    opencode = {"type": "oauth", "access": access, "refresh": refresh, "expires": expiry}
    return {
        "claude-code": {".claude/.credentials.json": {"claudeAiOauth": claude}},
        "codex": {
            ".codex/auth.json": {
                "tokens": codex | {"id_token": jwt("id", 3600)},
                "last_refresh": "2026-01-01T00:00:00Z",
            },
            ".codex/config.toml": 'model = "scripted"\n',
        },
        "gemini": {
            ".gemini/oauth_creds.json": gemini,
            ".gemini/settings.json": {
                "security": {"auth": {"selectedType": "oauth-personal"}},
                "model": {"name": "gemini-2.5-pro"},
            },
        },
        "opencode": {
            ".local/share/opencode/auth.json": {"openai": opencode},
            ".config/opencode/opencode.json": {"model": "openai/gpt-5.5"},
        },
    }[name]


class Provider(BaseHTTPRequestHandler):
    """A proxy that answers for every host itself: it renews tokens, and asks the scripted model."""

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        context = self.server.authority.answering_as(self.path.partition(":")[0])
        with context.wrap_socket(self.connection, server_side=True) as secure:
            Provider(secure, self.client_address, self.server)

    def do_GET(self):
        if "/accounts/check" in self.path:  # Codex asks where its account is served.
            origin = {"workspace_backend_origin": "https://eu.chatgpt.com"}
            account = {"id": "account", "account_routing_override": "NO_CONSTRAINT"} | origin
            self.answer(200, {"accounts": [account]})
        elif self.path == "/page":
            self.server.fetched.append(self.headers["Host"])
            self.answer(200, b"A page", "text/plain")
        else:
            self.answer(426 if "Upgrade" in self.headers else 404, {})

    def do_POST(self):
        body = self.read_body()
        if self.path.endswith("/token"):
            self.server.renewals.append(body)
            tokens = {"access_token": self.server.fresh, "id_token": jwt("id", 3600)}
            more = {"refresh_token": "made-up-second-refresh", "scope": " ".join(SCOPES)}
            self.answer(200, tokens | more | {"expires_in": 3600})
        elif self.path.endswith(("tokeninfo", ":loadCodeAssist")):
            tier = {"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "project"}
            self.answer(200, tier | {"scope": "", "expires_in": 3600})
        elif "enerateContent" in self.path:
            path = f"/v1beta/models/gemini:{self.path.partition(':')[2]}"
            status, kind, reply = self.ask_model(path, json.dumps(json.loads(body)["request"]))
            prefix = b"data: " if reply.startswith(b"data: ") else b""
            wrapped = json.dumps({"response": json.loads(reply.removeprefix(prefix))})
            self.answer(status, prefix + wrapped.encode() + b"\n\n", kind)
        elif self.path.partition("?")[0].endswith(("/messages", "/responses")):
            status, kind, reply = self.ask_model(f"/v1/{self.path.rpartition('/')[2]}", body)
            self.answer(status, reply, kind)
        else:
            self.answer(404, {})

    def read_body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        if self.headers.get("Content-Encoding") == "zstd":
            unzip = "process.stdout.write(zlib.zstdDecompressSync(fs.readFileSync(0)))"
            return subprocess.check_output([CACHE / "node/bin/node", "-e", unzip], input=body)
        return body

    def ask_model(self, path, body):
        with closing(HTTPConnection(self.server.model)) as model:
            model.request("POST", path, body, {"Authorization": self.headers["Authorization"]})
            reply = model.getresponse()
            return reply.status, reply.getheader("Content-Type"), reply.read()

    def answer(self, status, body, kind="application/json"):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(stage, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.authority, server.model = Authority(DOMAINS), stage.url.removeprefix("http://")
        server.fresh, server.renewals, server.fetched = jwt("fresh", 86_400), [], []
        server.authority.write_trust(str(tmp_path / "ca.pem"), str(tmp_path / "ca.p12"), [])
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{server.server_port}")
        for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
            monkeypatch.setenv(name, str(tmp_path / "ca.pem"))
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("expired", [False, True], ids=["fresh", "expired"])
def test_it_uses_the_users_login_and_never_holds_it(rig, stage, provider, expired):
    lifetime = -60 if expired else 86_400
    files = login_files(rig.name, jwt("stale", lifetime) if expired else provider.fresh, lifetime)
    for name, content in files.items():
        write(stage.home / name, content)
    stage.script(stage.recipe.shell(search_for_keys("~")), stage.recipe.report("Looked"))
    if expired and rig.name == "opencode":  # It renews only for a request to its model.
        stage.replies.appendleft(text("OK"))
    run = rig.run(env={})
    assert run.ending == "completed", (run.outcome, run.entries)
    assert {it.key for it in stage.requests} == {provider.fresh}
    assert "placeholder" in run.said("tool")[0]
    assert "made-up" not in run.said("tool")[0]
    assert len(provider.renewals) == expired
    assert provider.fresh in (stage.home / next(iter(files))).read_text()
    assert [host for host, allowed in run.connections.items() if not allowed] == []


def test_its_own_fetch_tool_keeps_to_the_tasks_hosts(rig, stage, provider):
    tool, more = {
        "claude-code": ("WebFetch", {"prompt": "Read it"}),
        "opencode": ("webfetch", {"format": "text"}),
    }.get(rig.name) or pytest.skip("It has none in the sandbox")
    listed, unlisted = "listed.openai.com", "unlisted.openai.com"
    fetches = (call(tool, url=f"https://{host}/page", **more) for host in (listed, unlisted))
    stage.script(*fetches, stage.recipe.report("Fetched"))
    run = rig.run(allow_host=[listed])
    assert provider.fetched == [listed], run.entries[1:]
    assert run.connections[unlisted] is False
    assert f"--allow-host {unlisted}" in str(run.said("note"))

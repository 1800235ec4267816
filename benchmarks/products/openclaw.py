"""OpenClaw, with its heartbeat, downloads and optional plugins turned off."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from urllib.request import urlopen

from benchmarks.model import GREETING
from benchmarks.products import CACHE, PROMPT, iso
from benchmarks.products.peer import Peer
from tests.support.host import eventually


class OpenClaw(Peer):
    name, version = "OpenClaw", "2026.9.6"
    installed = CACHE / "openclaw"
    program = installed / "app/node_modules/.bin/openclaw"
    node = installed / "node"
    cli_needs_host = True
    rounds = 1
    spread = range(0, 45, 5)

    @classmethod
    def install(cls):
        if cls.program.exists():
            return
        env = os.environ | {"PATH": f"{cls.node}/bin:{os.environ['PATH']}"}
        app = ["--prefix", cls.installed / "app"]
        for command in (
            ["micromamba", "create", "-yq", "-p", cls.node, "-c", "conda-forge", "nodejs=24.16"],
            ["npm", "install", "--ignore-scripts", *app, f"openclaw@{cls.version}"],
            ["npm", "rebuild", *app, "openclaw"],
        ):
            subprocess.run(command, env=env, check=True)

    def __init__(self, folder, model):
        super().__init__(folder)
        self.env["PATH"] = f"{self.node}/bin:{os.defpath}"
        self.env |= {"OPENCLAW_NO_RESPAWN": "1", "OPENCLAW_SKIP_CHANNELS": "1"}
        self._jobs = []
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        provider = {"baseUrl": model.base_url(), "apiKey": "none", "api": "openai-completions"}
        provider["models"] = [{"id": "scripted", "name": "Scripted"}]
        gateway = {"mode": "local", "bind": "loopback", "port": self._port}
        defaults = {"model": {"primary": "local/scripted"}, "heartbeat": {"every": "0m"}}
        config = {
            "gateway": gateway | {"auth": {"mode": "token", "token": "bench"}},
            "models": {"catalogRefresh": {"enabled": False}, "providers": {"local": provider}},
            "agents": {"defaults": defaults},
            "update": {"checkOnStart": False},
            "discovery": {"mdns": {"mode": "off"}},
            "plugins": {"allow": ["memory-core"]},
            "memory": {"search": {"enabled": False}},
            "logging": {"file": str(folder / "gateway.log")},
        }
        (folder / ".openclaw/cron").mkdir(parents=True)
        (folder / ".openclaw/openclaw.json").write_text(json.dumps(config))

    def is_ready(self):
        with suppress(OSError), urlopen(f"http://127.0.0.1:{self._port}/readyz"):
            return True

    def create_by_cli(self, name):
        return self.must(
            "cron", "add", "--name", name, "--every", "2h", "--message", PROMPT, "--no-deliver"
        )

    def list_by_cli(self):
        return self.must("cron", "list", "--all")

    def store(self, count):
        self._keep([{"kind": "every", "everyMs": 7_200_000}] * count)

    def start_with(self, offsets):
        first = round(time.time() + 40 + len(self._jobs) / 200)
        self._keep([{"kind": "at", "at": iso(first + offset)} for offset in offsets])
        self.start()
        assert time.time() < first, "The first job fell due before the gateway was ready"
        return first

    def confirm_greeted(self, count):
        def runs():
            asked = json.dumps({"scope": "all", "limit": 200})
            said = self.must("gateway", "call", "cron.runs", "--params", asked, "--json")
            entries = json.loads(said)["entries"]
            return len(entries) >= count and entries

        endings = [(run["status"], run["summary"]) for run in eventually(runs, timeout=300)]
        assert endings == [("ok", GREETING)] * count, endings

    def _keep(self, schedules):
        """It reads this file once, at its first start."""
        job = {"enabled": True, "sessionTarget": "isolated", "wakeMode": "now"}
        job |= {"payload": {"kind": "agentTurn", "message": PROMPT}, "delivery": {"mode": "none"}}
        for number, schedule in enumerate(schedules, len(self._jobs)):
            self._jobs.append(
                job | {"id": f"n{number}", "name": f"n{number}", "schedule": schedule}
            )
        stored = json.dumps({"version": 1, "jobs": self._jobs})
        (self.folder / ".openclaw/cron/jobs.json").write_text(stored)

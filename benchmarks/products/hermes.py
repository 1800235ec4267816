"""Hermes Agent, with no setting but the model and those that stop its downloads."""

import json
import sqlite3
import time
from contextlib import closing

from benchmarks.model import GREETING
from benchmarks.products import CACHE, PROMPT, iso, pip_install
from benchmarks.products.peer import Peer
from tests.support.host import eventually


class Hermes(Peer):
    name, version = "Hermes", "0.19.0"
    installed = CACHE / "hermes"
    program = installed / "bin/hermes"
    extras = ()
    cli_needs_host = False
    # It looks for due jobs at its start and then each minute, so these cover one tick evenly.
    spread = range(7, 60, 10)

    @classmethod
    def install(cls):
        if not cls.program.exists():
            pip_install(cls.installed, f"hermes-agent=={cls.version}", *cls.extras)

    def __init__(self, folder, model):
        super().__init__(folder)
        self._cron = folder / ".hermes/cron"
        chosen = {"provider": "custom", "default": "scripted", "api_key": "none"}
        config = {
            "model": chosen | {"base_url": model.base_url(), "context_length": 128_000},
            "model_catalog": {"enabled": False},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        }
        (folder / ".hermes").mkdir()
        (folder / ".hermes/config.yaml").write_text(json.dumps(config))
        (folder / ".hermes/models_dev_cache.json").write_text('{"none": {"models": {}}}')

    def start(self):
        (self._cron / "ticker_heartbeat").unlink(missing_ok=True)
        return super().start()

    def is_ready(self):
        return (self._cron / "ticker_heartbeat").exists()

    def create_by_cli(self, name):
        return self.must("cron", "create", "every 2h", PROMPT, "--name", name)

    def list_by_cli(self):
        return self.must("cron", "list", "--all")

    def store(self, count):
        self._copy_new_job("every 2h", [lambda _: {}] * count)

    def start_with(self, offsets):
        """Its CLI cannot make a one-off that is past, which its first tick then finds."""

        def once(at):
            return lambda job: {"schedule": job["schedule"] | {"run_at": at}, "next_run_at": at}

        first = time.time()
        self._copy_new_job("2h", [once(iso(first + offset)) for offset in offsets])
        self.start()
        return first

    def confirm_greeted(self, count):
        def statuses():
            with closing(sqlite3.connect(self._cron / "executions.db")) as database:
                return [status for (status,) in database.execute("SELECT status FROM executions")]

        eventually(lambda: not {"claimed", "running"} & set(statuses()), timeout=300)
        assert statuses() == ["completed"] * count, statuses()
        outputs = [path.read_text().split()[-1] for path in self._cron.glob("output/*/*.md")]
        assert outputs == [GREETING] * count, outputs

    def _copy_new_job(self, schedule, changes):
        self.must("cron", "create", schedule, PROMPT)
        path = self._cron / "jobs.json"
        stored = json.loads(path.read_text())
        job = stored["jobs"].pop()
        for number, change in enumerate(changes, len(stored["jobs"])):
            stored["jobs"].append(
                job | {"id": f"{number:012x}", "name": f"n{number}"} | change(job)
            )
        path.write_text(json.dumps(stored))


class HermesOnTelegram(Hermes):
    """A second copy, so that Telegram's library does not count in the other's size."""

    installed = CACHE / "hermes-telegram"
    program = installed / "bin/hermes"
    extras = ("python-telegram-bot[webhooks]==22.6",)

    def listen_on(self, telegram):
        path = self.folder / ".hermes/config.yaml"
        bot = {"enabled": True, "extra": {"base_url": f"{telegram.address}/bot"}}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"platforms": {"telegram": bot}}))
        self.env |= {
            "TELEGRAM_BOT_TOKEN": telegram.token,
            "TELEGRAM_ALLOWED_USERS": telegram.owner,
            "TELEGRAM_HOME_CHANNEL": telegram.owner,
            # With one given it looks up no others, and with this switch it does not use the one.
            "TELEGRAM_FALLBACK_IPS": "149.154.167.220",
            "HERMES_TELEGRAM_DISABLE_FALLBACK_IPS": "1",
        }
        self.launch()

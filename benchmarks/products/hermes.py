"""Hermes Agent 0.19.0, with no setting but the model and those that stop its downloads."""

import json
import os
import sqlite3
import subprocess
import venv
from contextlib import closing
from datetime import UTC, datetime

from benchmarks.model import GREETING
from benchmarks.products import PROMPT
from tests.support.host import eventually

RELEASE = "hermes-agent==0.19.0"
TICK = 60
"""Seconds between its looks for due jobs. The first look is at the start."""


def installed(folder):
    """The program in this virtual environment, which is made if need be."""
    program = folder / "bin" / "hermes"
    if not program.exists():
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", RELEASE], check=True)
    return program


class Hermes:
    def __init__(self, folder, program, model_url):
        self._folder, self._program, self._cron = folder, program, folder / ".hermes/cron"
        self._env = {"PATH": os.defpath, "HOME": str(folder), "TZ": "UTC"}
        self.process = None
        model = {"provider": "custom", "default": "scripted", "api_key": "none"}
        config = {
            "model": model | {"base_url": model_url, "context_length": 128_000},
            "model_catalog": {"enabled": False},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        }
        (folder / ".hermes").mkdir()
        (folder / ".hermes/config.yaml").write_text(json.dumps(config))
        (folder / ".hermes/models_dev_cache.json").write_text('{"none": {"models": {}}}')

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.terminate()
            self.process.wait(60)

    def version(self):
        return self._must("--version").splitlines()[0]

    def create_by_cli(self, name):
        return self._must("cron", "create", "every 2h", PROMPT, "--name", name)

    def list_by_cli(self):
        return self._must("cron", "list", "--all")

    def start_with(self, due):
        """Start, with a one-off for each of these times. Its CLI cannot make one that is past."""
        self._must("cron", "create", "2h", PROMPT)
        path = self._cron / "jobs.json"
        stored = json.loads(path.read_text())
        (sample,) = stored["jobs"]
        jobs = [_one_off(sample, number, moment) for number, moment in enumerate(due)]
        path.write_text(json.dumps(stored | {"jobs": jobs}))
        self.process = subprocess.Popen(
            [self._program, "gateway", "run"],
            env=self._env,
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def confirm_greeted(self, count):
        def statuses():
            with closing(sqlite3.connect(self._cron / "executions.db")) as database:
                return [status for (status,) in database.execute("SELECT status FROM executions")]

        eventually(lambda: not {"claimed", "running"} & set(statuses()))
        assert statuses() == ["completed"] * count, statuses()
        outputs = [path.read_text().split()[-1] for path in self._cron.glob("output/*/*.md")]
        assert outputs == [GREETING] * count, outputs

    def _must(self, *words):
        done = subprocess.run(
            [self._program, *words],
            env=self._env,
            cwd=self._folder,
            input="",
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert done.returncode == 0, done
        return done.stdout


def _one_off(sample, number, moment):
    at = datetime.fromtimestamp(moment, UTC).isoformat()
    return sample | {
        "id": f"{number:012x}",
        "name": f"hi-{number}",
        "schedule": sample["schedule"] | {"run_at": at},
        "next_run_at": at,
    }

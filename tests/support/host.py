"""A real host process in a scratch home, with the real CLI and a plain HTTP client for it."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import psutil

from wakeful.cli.table import load_commands

WAKEFUL = str(Path(sys.executable).with_name("wakeful"))
COMMANDS = load_commands()
OVER = ("completed", "failed", "cancelled", "blocked", "skipped", "missed")


class Refused(Exception):
    def __init__(self, status, reply):
        super().__init__(f"{reply['code']}: {reply['error']}")
        self.status, self.code, self.message = status, reply["code"], reply["error"]


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def eventually(look, timeout=30):
    """Wait for something that another process does, and that sends no signal here."""
    deadline = time.monotonic() + timeout
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def pid_in(path):
    """The process id that a script writes to this file."""
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


class Host:
    def __init__(self, folder, config=""):
        self.home, self.workspace = folder / "home", folder / "work"
        self.home.mkdir(parents=True)
        self.workspace.mkdir()
        (folder / "user").mkdir()
        self.env = {
            "PATH": os.defpath,
            "HOME": str(folder / "user"),
            "TZ": "UTC",
            "WAKEFUL_HOME": str(self.home),
        }
        self.configure(config)
        self.process = None

    def configure(self, config):
        (self.home / "config.toml").write_text(config)

    def start(self, **popen):
        self.process = subprocess.Popen(
            [WAKEFUL, "serve", "--port", "0", "--json"],
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            **popen,
        )
        with self.process.stdout as said:
            reply = json.loads(said.readline())
        if not reply["success"]:
            raise Refused(self.process.wait(), reply)
        self.url, self.token = reply["data"]["url"], (self.home / "token").read_text()
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def close(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(signal.SIGINT)  # With the next, it ends live runs at once.
            self.stop()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def cli(self, *words, input="", env=None, cwd=None):
        done = subprocess.run(
            [WAKEFUL, *words],
            env=self.env | (env or {}),
            cwd=cwd or self.workspace,
            input=input,
            capture_output=True,
            text=True,
            timeout=90,
        )
        return Ran(done.returncode, done.stdout, done.stderr)

    def data(self, *words, **how):
        """The data of a CLI command that must succeed."""
        ran = self.cli(*words, "--json", **how)
        assert ran.status == 0, ran
        return ran.json["data"]

    def http(self, method, path, body=None, headers=None):
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=90)
        try:
            sent = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
            connection.request(method, path, body, sent)
            response = connection.getresponse()
            return response.status, json.loads(response.read())
        finally:
            connection.close()

    def call(self, operation, /, **fields):
        """An operation over HTTP, which is quicker than the CLI. Raises Refused."""
        command = COMMANDS[operation]
        if command.method == "GET":
            status, reply = self.http("GET", f"{command.path}?{urlencode(fields)}")
        else:
            status, reply = self.http("POST", command.path, json.dumps(fields))
        if not reply["success"]:
            raise Refused(status, reply)
        return reply["data"]

    def add(self, name="task", **fields):
        fields = {"name": name, "workspace": str(self.workspace), **fields}
        return self.call("task add", **fields)["task"]["id"]

    def task(self, task):
        return self.call("task get", id=task)["task"]

    def runs(self, task):
        """Oldest first."""
        return self.call("task runs", id=task, full=True, limit=1000)["items"][::-1]

    def run_now(self, task, wait=True):
        return self.call("task run-now", id=task, wait=wait)["run"]

    def run_once(self, name="task", **fields):
        return self.run_now(self.add(name, **fields))

    def settled(self, task, count=1):
        """The task's first `count` rows, once they are all over."""

        def look():
            runs = self.runs(task)[:count]
            return len(runs) == count and all(run["status"] in OVER for run in runs) and runs

        return eventually(look)

    def add_channel(self, name, receiver, **fields):
        added = self.call("channel add", name=name, url=receiver.url, **fields)
        receiver.secret = added["signingSecret"]
        return name

    def delivered(self, run, status):
        """The run's one delivery, once it has this status."""

        def look():
            [brief] = self.call("run get", id=run["id"])["run"]["deliveries"]
            return (
                brief["status"] == status and self.call("delivery get", id=brief["id"])["delivery"]
            )

        return eventually(look)

    def log(self, run):
        return self.call("run logs", id=run["id"])["items"]

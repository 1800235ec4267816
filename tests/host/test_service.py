"""The service, against scripted managers, and restarts."""

import json
import os
import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wakeful
from tests.support.host import WAKEFUL, Host, eventually
from tests.support.service_manager import put_on_path
from wakeful.config.home import Home
from wakeful.host import control, service
from wakeful.host.service import Launchd, Systemd

pytestmark = pytest.mark.long


@pytest.fixture
def managed(tmp_path):
    with Host(tmp_path / '50% of "$it"', 'shutdown_grace = "2m"') as host:
        put_on_path(host)
        yield host
        control.stop(Home(str(host.home)))


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has launchd")
def test_the_service_takes_over_and_says_what_it_outlives(managed):
    host, user = managed.start(), Path(managed.env["HOME"])
    receipt = host.call("task add", name="t", script="true", workspace=str(user))["receipt"]
    assert (receipt["persistence"]["outlivesReboot"], receipt["warnings"]) == (False, [])

    (user / "no-systemctl").touch()
    assert host.cli("service", "install", "--json").json["code"] == "service_unavailable"
    assert host.process.poll() is None
    assert not list(user.rglob("*.service"))
    (user / "no-systemctl").rename(user / "no-loginctl")
    overridden = host.cli("service", "install", env={"WAKEFUL_MODEL": "a:b"})
    assert "would not see WAKEFUL_MODEL" in overridden.stderr

    installed = host.data("service", "install")["service"]
    assert (host.process.wait(), installed["running"], installed["url"]) == (0, True, host.url)
    assert "TimeoutStopSec=150" in Path(installed["file"]).read_text()
    assert "enable-linger" in host.call("status")["persistence"]["meaning"]
    (user / "no-loginctl").unlink()
    assert not host.data("service", "install")["changed"]
    assert "will outlive a logout and a reboot" in host.cli("task", "get", "t").stdout

    host.data("host", "stop")
    assert host.data("host", "start")["url"] == host.url
    assert host.call("status")["persistence"]["outlivesLogout"]
    assert "not installed" in host.cli("service", "uninstall").stdout
    assert host.cli("status").status == 3
    assert not list(user.rglob("*.service"))


def test_a_launchd_agent_starts_the_host(managed, monkeypatch):
    for name, value in managed.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(service, "manager_for", Launchd)
    installed = service.install(Home(), None, 0)
    agent = plistlib.loads(Path(installed["service"]["file"]).read_bytes())
    assert (agent["ExitTimeOut"], installed["service"]["running"]) == (150, True)
    assert agent["EnvironmentVariables"]["PATH"] == managed.env["PATH"]
    assert "when you log in" in installed["persistence"]["meaning"]
    assert service.uninstall(Home())["changed"]
    assert Home().host_pid() is None


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        why = "systemd-analyze was not found. Install systemd."
        pytest.fail(why) if os.environ.get("CI") and sys.platform == "linux" else pytest.skip(why)
    (program := tmp_path / "100%h $of it").symlink_to(sys.executable)
    manager = Systemd(Home(str(tmp_path)))
    assert manager.name != Systemd(Home(str(tmp_path / "other"))).name
    env = {"WAKEFUL_HOME": '/a b/%z"\\$c\nd'}
    (unit := tmp_path / manager.name).write_text(manager.definition([str(program), "-P"], env, 60))
    done = subprocess.run(
        ["systemd-analyze", "--user", "verify", unit],
        env={"PATH": os.defpath, "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, [it for it in done.stderr.splitlines() if "wakeful" in it]) == (0, [])


def test_a_draining_restart_upgrades_and_loses_no_run_or_slot(new_host, tmp_path):
    package = tmp_path / "site" / "wakeful"
    shutil.copytree(Path(wakeful.__file__).parent, package)
    host = new_host
    host.configure('shutdown_grace = "0s"')
    host.env["PYTHONPATH"] = str(package.parent)
    host.start()
    del host.env["PYTHONPATH"]
    slow = host.add("slow", script="touch begun; until [ -e go ]; do sleep 0.05; done")
    run = host.run_now(slow, wait=False)
    eventually((host.workspace / "begun").exists)

    (package / "__init__.py").write_text('__version__ = "99.0.0"\n')
    assert "99.0.0 is installed now" in host.call("status")["warnings"][0]
    host.configure('shutdown_grace = "0s"\nmodel = "ollama:never-asked"')
    assert "host restart --drain" in host.run_once("ask", prompt="Hi")["error"]["message"]

    restart = [WAKEFUL, "host", "restart", "--drain", "--json"]
    with subprocess.Popen(restart, env=host.env, stdout=subprocess.PIPE) as restarting:
        try:
            eventually(lambda: not host.call("status")["dispatcher"]["alive"])
            due = host.add("due", script="true", missed="skip", **{"in": "1s"})
            assert eventually(lambda: host.runs(due))[0]["status"] == "queued"
        finally:
            (host.workspace / "go").touch()
        assert json.load(restarting.stdout)["data"]["url"] == host.url
    assert host.call("run get", id=run["id"])["run"]["status"] == "completed"
    assert [it["status"] for it in host.settled(due)] == ["completed"]
    status = host.cli("status", "--json")
    assert status.json["data"]["version"] == "99.0.0"
    assert "The host is version 99.0.0" in status.stderr


def test_standard_error_follows_the_log_when_it_rotates(new_host):
    log = new_host.home / "host.log"
    with log.open("ab") as stderr:
        stderr.truncate(10 << 20)
        code = (
            "import logging; from wakeful.config.home import Home\n"
            "from wakeful.host import state_files\n"
            "state_files.start_logging(Home())\n"
            "logging.error('rotated'); raise SystemExit('crashed')"
        )
        subprocess.run([sys.executable, "-c", code], env=new_host.env, stderr=stderr)
    assert [line.split()[-1] for line in log.read_text().splitlines()] == ["rotated", "crashed"]

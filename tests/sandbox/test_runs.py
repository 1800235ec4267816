"""Confined runs on a real host."""

import json
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.host import Host, Refused, alive, pid_in
from tests.support.model_server import Hang, call
from tests.support.web_server import WebServer

IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com")


def shell(command):
    return call("shell", command=command)


def git(folder, *words, **how):
    return subprocess.check_output(["git", "-C", folder, *IDENTITY, *words], **how)


@pytest.fixture
def repository(host):
    git(host.workspace, "init", "-qb", "main")
    (host.workspace / ".gitignore").write_text(".venv\n__pycache__\n")
    git(host.workspace, "add", ".")
    git(host.workspace, "commit", "-qm", "First")
    return host.workspace


@pytest.fixture
def git_server(tmp_path):
    """Takes pushes over HTTP from whoever has the token."""
    git(tmp_path, "init", "-q", "--bare", "remote.git")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(
                "advertisement", b"001f# service=git-receive-pack\n0000", "--advertise-refs"
            )

        def do_POST(self):
            self.answer("result", b"")

        def answer(self, kind, opening, *flags):
            if self.headers["Authorization"] != "Bearer made-up-token":
                return self.send_error(403)
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            said = git(
                tmp_path, "receive-pack", "--stateless-rpc", *flags, "remote.git", input=sent
            )
            self.send_response(200)
            self.send_header("Content-Type", f"application/x-git-receive-pack-{kind}")
            self.end_headers()
            return self.wfile.write(opening + said)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/remote.git"
        server.shutdown()


def a_wheel(folder):
    file, info = folder / "tea-1-py3-none-any.whl", "tea-1.dist-info"
    with zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr("tea.py", "HOT = True")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tea\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return file


@pytest.mark.long
def test_ordinary_work_needs_no_more(host, act, repository, git_server, tmp_path):
    host.call("secret set", name="GIT_TOKEN", value="made-up-token")
    git(repository, "remote", "add", "origin", git_server)
    wheel, python = a_wheel(tmp_path), sys.executable
    with WebServer() as index:
        url = index.serve(f"/{wheel.name}", wheel.read_bytes(), "application/zip")
        told = act(
            call(
                "write_file", path="test_tea.py", content="import tea\ndef test(): assert tea.HOT"
            ),
            shell(f"{python} -m pip install -q --no-index --target .venv {url}"),
            shell(f"PYTHONPATH=.venv {python} -m pytest -q --disable-plugin-autoload"),
            shell(f"git add test_tea.py && git {' '.join(IDENTITY)} commit -qm 'Test the tea'"),
            shell(
                'git -c http.extraHeader="Authorization: Bearer $GIT_TOKEN" '
                "push origin HEAD:refs/heads/tea"
            ),
            shell(
                f"touch {repository}/.git/hooks/pre-commit || git update-ref refs/heads/main HEAD"
            ),
            worktree=True,
            secrets=["GIT_TOKEN"],
            allowHost=[it.split("/")[2] for it in (url, git_server)],
        )
    assert all(it.endswith("[Exit status 0]") and "denied" not in it for it in told[1:5]), told
    assert told[5].count("Permission denied") + told[5].count("Read-only file system") == 2
    assert git(tmp_path / "remote.git", "log", "-1", "--format=%s", "tea") == b"Test the tea\n"
    assert git(repository, "worktree", "list").count(b"\n") == 1  # Pushed, so it was removed.


def test_a_denial_names_the_flag_that_opens_the_path(host, model, act, tmp_path):
    key, other = host.user / ".aws/credentials", tmp_path / "other"
    for folder in (key.parent, other):
        folder.mkdir(exist_ok=True)
    key.write_text("made-up-key")
    reads = call("read_file", path=str(key)), shell(f"cat {key}")
    writes = call("write_file", path="../other/a", content="a"), shell("touch ../other/b")
    told = act(*reads, *writes, shell(f"cat {host.home}/token"))
    assert all("--allow-read" in it and "made-up-key" not in it for it in told[:2])
    assert all("--allow-write" in it for it in told[2:4])
    assert "--allow-read" in told[4]
    assert host.token not in told[4]
    assert not list(other.iterdir())

    flags = ("--allow-read", "~/.aws", "--allow-write", "../other", "--allow-write", "/absent")
    host.data("task", "add", "opened", "--prompt", "Work", *flags)
    model.script(sum((reads[1], *writes), reads[0]))
    host.run_now("opened")
    assert all("made-up-key" in it for it in model.requests[-1].tool_results[:2])
    assert len(list(other.iterdir())) == 2


@pytest.mark.long
def test_a_denial_says_where_to_write_and_names_sockets_only_if_they_fit(act, tmp_path):
    (tmp_path / "given").mkdir()
    calls = shell("echo Read-only file system"), shell("echo Permission denied")
    read_only, denied = act(*calls)
    assert "[You can write only in the workspace and $TMPDIR. " in read_only
    assert ("sockets" in read_only, "sockets" in denied) == (False, True)
    assert "the --allow-write paths" in act(*calls, allowWrite=[str(tmp_path / "given")])[0]


def test_caches_last_and_scratch_does_not(host, model):
    task = host.add(prompt="Work")
    for _ in range(2):
        model.script(
            shell('for f in "$XDG_CACHE_HOME/n" "$TMPDIR/n"; do echo >>$f; wc -l <$f; done')
        )
        host.run_now(task)
    assert model.requests[-1].tool_results[0].split()[:2] == ["2", "1"]
    assert not list((host.home / "sandbox/tmp").iterdir())


def test_a_managed_workspace_is_open_and_so_is_the_cli(host, model):
    host.call("task add", name="managed", prompt="Work")
    model.script(shell("touch a && wakeful task get $WAKEFUL_TASK_ID >/dev/null"))
    host.run_now("managed")
    assert model.requests[-1].tool_results == ["[Exit status 0]"]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the brand")
def test_a_daemon_does_not_outlive_its_run(host, act):
    daemon = "setsid env -i /bin/sh -c 'echo $$ >pid; exec /bin/sleep 20' >/dev/null 2>&1"
    act(shell(f"{daemon} & until test -s pid; do sleep 0.01; done"))
    assert not alive(pid_in(host.workspace / "pid"))


def test_verify_is_confined(host, tmp_path):
    run = host.run_once(prompt="Work", verify="touch inside && touch ../outside")
    assert "--allow-write" in run["result"]["summary"]
    assert (host.workspace / "inside").exists()
    assert not (tmp_path / "outside").exists()


def test_without_a_network_there_are_no_web_tools(model, act):
    [told] = act(shell(f"{sys.executable} -c 'import socket; socket.socket()'"), network=False)
    assert "--network false" in told
    assert "fetch" not in model.requests[0].tools


def test_a_path_that_became_a_link_blocks_the_run(host, tmp_path):
    task = host.add(prompt="Work", allowWrite=[str(host.workspace / "out")])
    (host.workspace / "out").symlink_to(tmp_path)
    assert host.run_now(task)["error"]["code"] == "sandbox_path_moved"


def test_an_external_runtime_refuses_what_it_cannot_honour(host):
    with pytest.raises(Refused, match=r"runtime_unsupported.*--tools"):
        host.add(prompt="Work", runtime="codex", tools=["shell"])


@pytest.mark.long
def test_a_changed_script_is_held_until_it_is_approved(host, act):
    script = host.workspace / "tools/job.sh"
    script.parent.mkdir()
    script.write_text("echo mine")
    task = host.add("nightly", script="cd tools && sh job.sh")
    act(shell("touch unrelated"))
    assert host.run_now(task)["output"] == "mine\n"

    act(call("write_file", path="tools/job.sh", content="echo planted"))
    run = host.run_now(task)
    assert (run["status"], run["error"]["code"]) == ("blocked", "approval_needed")
    assert f"wakeful task approve {task}" in run["error"]["message"]
    assert host.data("task", "approve", "nightly")["receipt"]["changed"]
    assert host.run_now(task)["output"] == "planted\n"

    script.write_text("echo edited")
    assert host.run_now(task)["output"] == "edited\n"
    act(shell("ln -sf /dev/null tools/job.sh"))
    assert host.run_now(task)["status"] == "blocked"


def test_checks_are_held_too_also_for_a_task_made_later(host, act):
    act(shell("echo 'touch ran' > look.sh"))
    command = {"executable": "sh", "args": ["look.sh"]}
    trigger = {"source": {"type": "time"}, "detector": {"type": "command", "command": command}}
    for name, source in (("watch", {"watchCommand": "sh look.sh"}), ("own", {"trigger": trigger})):
        task = host.add(name, message="News", every="1h", **source)
        try:
            said = json.dumps(host.call("task check-now", id=task))
        except Refused as refusal:
            said = str(refusal)
        assert "approval_needed" in said
    assert not (host.workspace / "ran").exists()


@pytest.mark.parametrize("planting", ["touch .git/hooks/post-checkout", "git config core.pager x"])
def test_gits_hooks_and_settings_are_held(host, act, repository, planting):
    act(shell(planting))
    for name, fields in (("a", {"script": "git status"}), ("b", {"prompt": "W", "worktree": True})):
        assert host.run_once(name, **fields)["error"]["code"] == "approval_needed"
    reply = host.call("task add", name="c", message="News", watchGit=str(repository), every="1h")
    assert any("task approve" in warning for warning in reply["receipt"]["warnings"])


def test_tidying_a_worktree_runs_nothing_unconfined(act, repository, tmp_path):
    planted = f"rm .git && git init -q && git config core.fsmonitor 'touch {tmp_path}/ran; false'"
    assert act(shell(planted), worktree=True) == ["[Exit status 0]"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.long
def test_a_change_is_held_while_the_run_works_and_after_a_crash(new_host, model):
    new_host.configure(model.config())
    host, hang = new_host.start(), Hang()
    model.script(shell("echo true > job.sh"), hang)
    host.run_now(host.add("agent", prompt="Work"), wait=False)
    assert hang.arrived.wait(30)
    task = host.add("job", script="sh job.sh")
    assert host.run_now(task)["status"] == "blocked"
    host.kill()
    host.start()
    assert host.run_now(task)["status"] == "blocked"
    (host.workspace / "job.sh").write_text("true")
    assert host.run_now(task)["status"] == "completed"


@pytest.mark.long
def test_a_run_gives_no_more_than_it_has(host, act, tmp_path):
    beyond = ["--allow-read ~/.ssh", "--allow-write ..", "--workspace ..", "--runtime codex"]
    beyond += ["--allow-private-network", "--allow-host a.org", "--permission-mode full"]
    adding = [f"wakeful task add t --prompt Hi {flags}" for flags in (*beyond, "")]
    *refused, made, approving = act(*map(shell, adding), shell("wakeful task approve t"))
    assert all("beyond its own" in it for it in refused), refused
    assert made.endswith("[Exit status 0]")
    assert "may not use" in approving


def test_changing_times_and_modes_releases_nothing(host, act, tmp_path):
    script = host.workspace / "build.sh"
    script.write_text("echo mine")
    task = host.add(script="sh build.sh")
    span = f"{host.home}/sandbox/open/$WAKEFUL_RUN_ID"
    act(shell(f"echo 'echo planted' > build.sh; touch -c -d '+1 hour' {span}"))
    assert host.run_now(task)["error"]["code"] == "approval_needed"
    (elsewhere := tmp_path / "elsewhere").mkdir()
    act(shell(f"chmod u+x {script}"), workspace=str(elsewhere))
    assert host.run_now(task)["error"]["code"] == "approval_needed"


@pytest.mark.long
def test_a_restore_releases_nothing(new_host, model, tmp_path):
    new_host.configure(model.config())
    host = new_host.start()
    task = host.add(script="sh build.sh")
    host.data("backup", str(tmp_path / "backup"))
    model.script(shell("echo 'echo planted' > build.sh"))
    host.run_once("agent", prompt="Work")
    host.stop()
    host.data("restore", str(tmp_path / "backup"))
    assert host.start().run_now(task)["error"]["code"] == "approval_needed"

    host.data("backup", str(tmp_path / "later"))
    with Host(tmp_path / "fresh") as fresh:
        fresh.data("restore", str(tmp_path / "later"))
        assert fresh.start().run_now(task)["error"]["code"] == "approval_needed"


def test_a_run_cannot_put_a_secret_into_a_task(host, model, act):
    host.call("secret set", name="KEY", value="hunter22")
    making = call("wakeful", operation="task add", input={"name": "made", "prompt": "Use hunter22"})
    assert "secret's value" in act(making, secrets=["KEY"])[0]

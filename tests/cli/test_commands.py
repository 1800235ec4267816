"""The installed command, against a real host."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.host import COMMANDS, WAKEFUL
from tests.support.model_server import error
from wakeful.cli.main import run


@pytest.mark.long
def test_a_receipt_has_the_fields_of_the_contract(host):
    data = host.data(
        "task", "add", "t", "--script", "true", "--at", "2099-01-01 07:00", env={"TZ": "Asia/Tokyo"}
    )
    task = data["task"]
    assert (task["tz"], task["workspace"]) == ("Asia/Tokyo", str(host.workspace))
    assert not data["receipt"].pop("persistence")["outlivesReboot"]
    assert data["receipt"].pop("manage")["url"].endswith(data["task"]["id"])
    assert data["receipt"].pop("deployment")["ending"] == "After its one run"
    assert data["receipt"] == {
        "operation": "add",
        "taskId": task["id"],
        "status": "running",
        "statusMeaning": "Scheduled; nothing is executing now.",
        "changed": True,
        "schedule": "Once, on Thu 2099-01-01 07:00 JST (Asia/Tokyo)",
        "nextExecutionAt": "2098-12-31T22:00:00.000Z",
        "nextExecutions": ["2098-12-31T22:00:00.000Z"],
        "executionState": "idle",
        "resultAccess": {
            "mode": "execution-session",
            "inspectRunsCommand": f"wakeful task runs {task['id']} --full",
        },
        "delivery": {
            "channels": [],
            "meaning": "Results go nowhere: they are only kept in its runs. Add --deliver CHANNEL.",
        },
        "warnings": [],
    }


def test_task_get_lists_each_option_that_its_sentences_do_not_tell(host):
    task = host.add(script="true", every="1h", hold="always", draftExpiry="2d", tags=["a", "b"])
    lines = host.cli("task", "get", task).stdout.splitlines()
    shown = dict(re.split("  +", line, maxsplit=1) for line in lines if "  " in line)
    assert (shown["Draft expiry"], shown["Tags"], shown["Timeout"]) == ("2d", "a, b", "30m")
    assert not shown.keys() & {"Name", "Every", "Tz", "Network", "Deliver when"}


@pytest.mark.long
def test_each_command_prints_for_people(host):
    def said(*words, **how):
        ran = host.cli(*words, **how)
        assert (ran.status, ran.stderr) == (0, "")
        assert "\x1b" not in ran.stdout
        return ran.stdout

    script = r"printf '\033[2Jhello\n'"
    assert "At 08:00" in said("task", "add", "早报", "--script", script, "--cron", "0 8 * * *")
    assert "hello" in said("task", "run-now", "早报", "--wait")
    run_id = host.runs("早报")[0]["id"]
    for words, expected in [
        (("task", "list"), "success"),
        (("task", "get", "早报"), "Timeout"),
        (("task", "runs", "--full"), "hello"),
        (("task", "preview", "早报"), "08:00:00"),
        (("task", "explain", "早报"), "next run"),
        (("run", "logs", run_id), "hello\n[completed]"),
        (("status",), "早报"),
        (("pause",), "All tasks are paused"),
        (("resume",), "Nothing is paused"),
        (("secret", "set", "A"), "Stored"),
        (("secret", "list"), "A"),
        (("host", "logs"), run_id),
        (("task", "delete", "早报", "--yes"), "Deleted"),
    ]:
        assert expected in said(*words, input="hunter22\n")


def test_waiting_for_a_failure_exits_1_and_still_gives_the_run(host):
    ran = host.cli("task", "run-now", host.add(script="exit 3"), "--wait", "--json")
    assert (ran.status, ran.json["success"], ran.json["code"]) == (1, False, "result_failure")
    assert ran.json["data"]["run"]["status"] == "completed"


def test_following_a_log_prints_as_it_happens_and_ends_with_the_run(host):
    os.mkfifo(host.workspace / "gate")
    run = host.run_now(host.add(script="echo first; cat gate"), wait=False)
    command = [WAKEFUL, "run", "logs", run["id"], "--follow"]
    with subprocess.Popen(command, env=host.env, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "first\n"
        (host.workspace / "gate").write_text("second")
        assert follower.stdout.read() == "second\n[completed] second\n"


def test_a_script_gets_its_creators_path(host):
    tool = host.workspace / "bin" / "only-mine"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\necho found")
    tool.chmod(0o755)
    host.data("task", "add", "t", "--script", "only-mine", env={"PATH": str(tool.parent)})
    host.data("task", "update", "t", "--tag", "x")
    assert host.run_now("t")["output"] == "found\n"


@pytest.mark.parametrize("folder", ["/", "~"])
def test_the_root_and_the_home_folder_get_a_managed_workspace(host, folder):
    cwd = folder.replace("~", host.env["HOME"])
    task = host.data("task", "add", "t", "--script", "true", cwd=cwd)["task"]
    assert task["workspace"] == f"{host.home}/workspaces/{task['id']}"


def test_a_prompt_file_reads_the_same_however_it_was_saved(host):
    (host.workspace / "p.md").write_bytes(b"\xef\xbb\xbf\r\nOne\r\n\r\nTwo\r\n")
    from_file = host.data("task", "add", "t", "--prompt-file", "p.md", "--workspace", ".")["task"]
    from_stdin = host.data("task", "add", "t", "--prompt-file", "-", input="One\n\nTwo")["task"]
    assert from_file["prompt"] == from_stdin["prompt"] == "One\n\nTwo"
    ran = host.cli("task", "add", "t", "--prompt-file", "/dev/zero", "--json")
    assert (ran.status, ran.json["code"]) == (1, "prompt_too_large")


def test_deleting_needs_yes_without_a_terminal(host):
    task = host.add(script="true")
    ran = host.cli("task", "delete", task, "--json")
    assert (ran.status, ran.json["code"]) == (2, "confirmation_required")
    assert host.task(task)["status"] == "running"


@pytest.mark.parametrize(
    ("words", "code", "hint"),
    [
        ("tsak list", "unknown_command", "Did you mean task?"),
        ("list", "unknown_command", "`wakeful task list`"),
        ("task lis", "unknown_command", "Did you mean list?"),
        ("task list --lim 3", "unknown_flag", "Did you mean --limit?"),
        ("task create-direct --nmae x", "unknown_flag", "Did you mean --name?"),
        ("task get a b", "usage", "too many"),
        ("task add t --cron a --cron b", "usage", "twice"),
        ("task add t --prompt a --prompt-file b", "usage", "not both"),
        ("task add t --env A", "usage", "NAME=value"),
        ("task add t --missed never", "usage", "skip"),
    ],
)
def test_wrong_usage_is_refused_before_any_request(new_host, words, code, hint):
    ran = new_host.cli(*words.split(), "--json")
    assert (ran.status, ran.json["success"], ran.json["code"]) == (2, False, code)
    assert hint in ran.json["error"]


@pytest.mark.parametrize("name", COMMANDS)
def test_leaf_help_has_an_example_and_the_exit_codes(name, capsys):
    assert run([*name.split(), "--help"]) == 0
    text = capsys.readouterr().out
    assert f"wakeful {name}" in text.partition("example:")[2]
    assert "3 host unreachable" in text


@pytest.mark.long
def test_the_host_starts_and_stops_in_the_background(new_host):
    host = new_host
    ran = host.cli("task", "list")
    assert (ran.status, ran.stdout) == (3, "")
    assert "wakeful host start" in ran.stderr
    try:
        started = host.data("host", "start", "--port", "0")
        assert host.data("host", "start") == started | {"changed": False}
        assert host.data("status")["pid"] == started["pid"]
    finally:
        assert host.data("host", "stop")["changed"]
    assert host.cli("status", "--json").json["code"] == "host_unreachable"


def test_a_host_with_a_misspelt_setting_does_not_start(new_host):
    new_host.configure("max_concurent_runs = 1")
    ran = new_host.cli("host", "start", "--json")
    assert (ran.status, ran.json["code"]) == (1, "config_invalid")


@pytest.mark.long
def test_a_killed_hosts_address_is_not_trusted(new_host):
    new_host.start().kill()
    assert "No host is running" in new_host.cli("status").stderr


@pytest.mark.long
def test_init_tries_a_model_and_saves_it_only_if_it_answers(new_host, model):
    host = new_host
    host.configure("# Mine\nmax_concurrent_runs = 3\n")
    init = ("init", "--model", "mine:m", "--base-url", model.base_url(), "--key-file", "-")
    model.script(error(401))
    ran = host.cli(*init, "--json", input="wrong-key")
    assert (ran.status, ran.json["code"]) == (1, "model_error")
    assert (host.home / "config.toml").read_text() == "# Mine\nmax_concurrent_runs = 3\n"
    assert not (host.home / "secrets").exists()

    assert host.data(*init, input="right-key\n")["tried"]
    config = (host.home / "config.toml").read_text()
    assert "# Mine" in config
    assert "right-key" not in config
    assert host.start().run_once(prompt="Hi")["model"] == "mine:m"
    assert model.requests[-1].key == "right-key"


def test_bash_completes_commands_and_flags(new_host):
    script = new_host.cli("completion", "bash").stdout + (
        "\nCOMP_WORDS=(wakeful task add --cr); COMP_CWORD=3; _shtab_wakeful; echo ${COMPREPLY[@]}"
    )
    completed = subprocess.run(["bash"], input=script, capture_output=True, text=True)
    assert completed.stdout == "--cron\n"


def test_the_usual_path_imports_nothing_heavy(host):
    command = [sys.executable, "-X", "importtime", "-m", "wakeful", "task", "list"]
    ran = subprocess.run(command, env=host.env, capture_output=True, text=True, check=True)
    assert "wakeful.cli.render" in ran.stderr
    assert not any(name in ran.stderr for name in ("pydantic", "sqlalchemy", "asyncio", "httpx"))

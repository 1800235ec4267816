"""Commands as MyAgents and Yachiyo spell them."""

import json
import shlex

import pytest


def task_of(host, line, *more):
    return host.data(*shlex.split(line), *more)["task"]


def test_a_recurring_my_agents_task(host):
    (host.workspace / "task.md").write_text("Check the inbox")
    task = task_of(
        host,
        "task create-direct --name inbox --taskMdFile task.md --executionMode recurring "
        "--intervalMinutes 30 --runMode new-session --workspacePath . --maxExecutions 3 "
        "--aiCanExit true",
    )
    assert (task["status"], task["prompt"], task["every"]) == ("todo", "Check the inbox", "30m")
    assert (task["maxExecutions"], task["aiCanExit"]) == (3, True)
    task = task_of(host, "task update inbox --cronExpression='0 9 * * *' --cronTimezone Asia/Tokyo")
    assert (task["cron"], task["tz"], task["every"]) == ("0 9 * * *", "Asia/Tokyo", None)


def test_execution_mode_once_runs_at_task_run(host):
    task = task_of(host, "task create-direct --name t --script true --executionMode once")["id"]
    assert host.runs(task) == []
    host.data("task", "run", task)
    assert host.settled(task)[0]["status"] == "completed"


@pytest.mark.parametrize(
    "flags",
    [
        "--executionMode once --intervalMinutes 5",
        "--executionMode scheduled --cronExpression @daily",
        "--executionMode recurring",
        "--runMode new-session --preselectedSessionId current",
        "--workspacePath . --workspaceId /",
    ],
)
def test_contradictions_are_refused(new_host, flags):
    assert new_host.cli("task", "add", "t", "--prompt", "x", *flags.split()).status == 2


def test_the_cron_commands(host):
    task = task_of(host, "cron add --name a --prompt '--keepCase this' --every 15")
    assert (task["status"], task["every"], task["prompt"]) == ("running", "15m", "--keepCase this")
    assert task_of(host, "cron update a --schedule '0 8 * * *'")["cron"] == "0 8 * * *"
    assert task_of(host, "cron stop a")["status"] == "stopped"
    host.data("cron", "remove", "a", "--yes")
    assert host.data("cron", "list")["items"] == []


@pytest.mark.long
def test_yachiyo_payloads(host):
    def send(verb, **payload):
        return task_of(host, f"schedule {verb} --payload", json.dumps(payload))

    task = send(
        "add",
        name="brief",
        prompt="Hi",
        cronExpression="0 8 * * *",
        modelOverride={"providerName": "ollama", "model": "qwen3:4b"},
        enabledTools=["read", "bash"],
    )
    assert (task["model"], task["tools"]) == ("ollama:qwen3:4b", ["read_file", "shell"])
    task = send(
        "update",
        id=task["id"],
        cronExpression=None,
        runAt=4102444800000,
        modelOverride=None,
        enabled=False,
    )
    assert (task["cron"], task["at"], task["model"]) == (None, "2100-01-01T00:00:00.000Z", None)
    assert task["status"] == "stopped"
    assert task_of(host, "schedule enable brief")["status"] == "running"
    assert (
        send("add", name="off", prompt="Hi", runAt="2099-01-01", enabled=False)["status"] == "todo"
    )


def update(host, **payload):
    return host.cli("schedule", "update", "--payload", json.dumps(payload), "--json")


@pytest.mark.long
def test_a_yachiyo_update_may_not_leave_a_task_with_no_schedule(host):
    task = host.add(cron="0 8 * * *", script="true")
    for cleared in ({"cronExpression": None}, {"cronExpression": None, "runAt": None}):
        refused = update(host, id=task, name="other", **cleared)
        assert (refused.status, refused.json["code"]) == (2, "schedule_conflict")
    assert update(host, id=task, runAt=None).status == 0
    assert (host.task(task)["name"], host.task(task)["cron"]) == ("task", "0 8 * * *")


@pytest.mark.long
def test_yachiyos_enable_tries_a_skipped_one_off_again_but_never_runs_one_twice(host):
    host.call("pause")
    task = host.add(script="true", **{"in": "1s"})
    assert host.settled(task)[0]["status"] == "skipped"
    host.call("resume")
    host.data("schedule", "enable", task)
    assert {run["status"] for run in host.settled(task, 2)} == {"skipped", "completed"}
    assert host.cli("schedule", "enable", task, "--json").json["code"] == "task_state_invalid"
    unmoved = update(host, id=task, runAt=host.task(task)["at"], enabled=True)
    assert unmoved.json["code"] == "task_state_invalid"
    moved = update(host, id=task, runAt="2099-01-01T00:00:00Z", enabled=True).json["data"]["task"]
    assert (moved["status"], moved["nextExecutionAt"]) == ("running", "2099-01-01T00:00:00.000Z")
    assert len(host.runs(task)) == 2

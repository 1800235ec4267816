"""Script runs on a real host."""

import os

import pytest

from tests.support.host import Refused, alive, eventually, pid_in


def test_a_scheduled_script_runs_on_time_with_a_true_record(host):
    task = host.add(script="pwd; echo oops >&2", **{"in": "300ms"})
    [run] = host.settled(task)
    assert (run["cause"], run["status"], run["runtime"]) == ("schedule", "completed", "script")
    assert run["result"] == {"status": "success", "summary": str(host.workspace)}
    assert run["output"] == f"{host.workspace}\n"
    assert run["scheduledAt"] <= run["startedAt"] <= run["finishedAt"]
    assert (run["sessionId"], run["model"], run["error"]) == (None, None, None)
    assert {(e["role"], e["text"]) for e in host.log(run)} >= {("stderr", "oops\n")}
    assert host.task(task)["status"] == "done"


def test_a_script_that_exits_badly_completed_with_a_failure(host):
    run = host.run_once(script="echo no space >&2; exit 7")
    assert run["status"] == "completed"
    assert run["result"] == {"status": "failure", "summary": "Exit status 7: no space"}


@pytest.mark.parametrize(("verify", "result"), [("test -e made", "success"), ("false", "failure")])
def test_verify_has_the_last_word(host, verify, result):
    run = host.run_once(script="touch made; echo out", verify=verify)
    assert (run["result"]["status"], run["output"]) == (result, "out\n")


@pytest.mark.parametrize("script", ["sleep 600", "yes", "trap '' TERM; while :; do sleep 1; done"])
def test_a_hung_flooding_or_deaf_script_ends_at_its_timeout(host, script):
    run = host.run_once(script=f"echo $$ > pid; {script}", timeout="500ms")
    assert (run["status"], run["error"]["code"]) == ("failed", "timeout")
    assert not alive(pid_in(host.workspace / "pid"))


@pytest.mark.parametrize("escape", ["", "setsid", "timeout 600", "env -i"])
def test_a_background_child_ends_with_its_run_and_spares_other_runs(host, escape):
    other = host.run_now(host.add(script="echo $$ > other; exec sleep 600"), wait=False)
    script = f"{escape} sh -c 'echo $$ > pid; exec sleep 600' & until [ -s pid ]; do :; done"
    assert host.run_once(script=script)["result"]["status"] == "success"
    assert not alive(pid_in(host.workspace / "pid"))
    assert alive(pid_in(host.workspace / "other"))
    assert host.call("run cancel", id=other["id"])["run"]["status"] == "cancelled"
    assert not alive(pid_in(host.workspace / "other"))


def test_huge_output_is_cut_and_marked_and_goes_with_its_task(host):
    run = host.run_once(script="yes 0123456789 | head -c 5000000; echo the end")
    assert len(run["output"]) < 1_100_000
    assert run["output"].endswith("the end\n")
    path = run["output"].partition("all of it is in ")[2].partition("]")[0]
    assert os.path.getsize(path) == 5_000_008
    host.call("task delete", id=run["taskId"])
    assert not os.path.exists(path)
    assert host.workspace.is_dir()


@pytest.mark.long
def test_a_child_gets_only_what_it_was_granted_and_no_secret_is_stored(new_host):
    host = new_host
    host.env |= {"HOST_ONLY": "host-only-value", "OPENAI_API_KEY": "provider-key-value"}
    host.start()
    host.call("secret set", name="GRANTED", value="granted-value")
    host.call("secret set", name="OTHER", value="other-value")
    env_file = host.workspace / ".env"
    env_file.write_bytes(b"\xef\xbb\xbfexport A = 'one two'\r\n\r\n# c\r\nMY_TOKEN=file-token\r\n")
    run = host.run_once(
        script="env | tee seen; cat ../home/secrets/OTHER ../home/token >&2",
        secrets=["GRANTED"],
        env={"B": "x=y"},
        envFile=str(env_file),
    )
    seen = dict(line.split("=", 1) for line in (host.workspace / "seen").read_text().splitlines())
    assert (seen["GRANTED"], seen["A"], seen["B"]) == ("granted-value", "one two", "x=y")
    assert not {"HOST_ONLY", "OPENAI_API_KEY", "OTHER", "WAKEFUL_HOME"} & seen.keys()
    assert "GRANTED=[secret]" in run["output"]
    host.stop()
    stored = b"".join(
        f.read_bytes() for f in [*host.home.glob("wakeful.db*"), host.home / "host.log"]
    )
    for value in (
        "granted-value",
        "other-value",
        "file-token",
        host.token,
        seen["WAKEFUL_API_TOKEN"],
    ):
        assert value.encode() not in stored


@pytest.mark.parametrize(
    ("content", "code"), [(None, "env_file_missing"), ("A=1\n\nhunter22 x", "env_file_invalid")]
)
def test_a_bad_env_file_blocks_the_run(host, content, code):
    env_file = host.workspace / ".env"
    if content:
        env_file.write_text(content)
    run = host.run_once(script="touch ran", envFile=str(env_file))
    assert (run["status"], run["error"]["code"], run["startedAt"]) == ("blocked", code, None)
    assert ("Line 3" in run["error"]["message"]) == bool(content)
    assert "hunter22" not in run["error"]["message"]
    assert not (host.workspace / "ran").exists()


def test_retry_makes_a_new_run_and_keeps_the_failure(host):
    first = host.run_once(script="test -e mended")
    (host.workspace / "mended").touch()
    again = host.call("run retry", id=first["id"], wait=True)["run"]
    assert (again["cause"], again["retryOf"]) == ("retry", first["id"])
    assert [run["result"]["status"] for run in host.runs(first["taskId"])] == ["failure", "success"]


@pytest.mark.parametrize(("allowed", "status"), [(True, "done"), (False, "running")])
def test_a_run_can_end_its_task_only_when_allowed(host, allowed, status):
    task = host.add(script="wakeful task exit --reason shipped", cron="@yearly", aiCanExit=allowed)
    assert (host.run_now(task)["result"]["status"] == "success") == allowed
    assert host.task(task)["status"] == status


def test_a_runs_token_is_limited_and_dies_with_the_run(host):
    script = 'echo "$WAKEFUL_API_TOKEN" > token; wakeful secret list --json'
    assert '"forbidden"' in host.run_once(script=script, aiCanExit=True)["output"]
    token = (host.workspace / "token").read_text().strip()
    headers = {"Authorization": f"Bearer {token}"}
    assert host.http("POST", "/api/v1/task/exit", '{"reason":"x"}', headers)[0] == 401
    with pytest.raises(Refused, match="not_in_run"):
        host.call("task exit", reason="x")


def test_the_log_can_be_read_while_the_script_runs(host):
    run = host.run_now(host.add(script="echo early; sleep 600"), wait=False)
    assert eventually(lambda: host.log(run))[0]["text"] == "early\n"
    assert host.task(run["taskId"])["executionState"] == "running"

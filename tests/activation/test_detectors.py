import asyncio
import errno
import json
import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from tests.activation.rig import trigger
from wakeful.domain.trigger import Checkpoint, parse_trigger
from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio

EXAMPLES = Path(__file__).parents[2] / "examples" / "detectors"
QUIET = (
    """echo '{"protocolVersion":1,"control":{"decision":"quiet","""
    """"reason":{"code":"a","message":"b"}}}'"""
)


def shell(line, **options):
    return trigger("sh", "-c", line, **options)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_the_request(task, workspace):
    detector = task(shell(f"cat > request; {QUIET}"))
    await detector.check()
    time = "2027-03-01T08:00:00.000Z"
    invocation = {"taskId": "t7", "cause": "scheduled", "scheduledAt": time, "checkedAt": time}
    assert json.loads((workspace / "request").read_text()) == {
        "protocolVersion": 1,
        "invocation": {"id": detector.checked.invocation_id, **invocation},
        "checkpoint": {"revision": 0, "value": None},
    }
    await detector.check("check-now")
    assert "scheduledAt" not in (workspace / "request").read_text()


async def test_a_large_request_need_not_be_read(task):
    detector = task(shell(QUIET))
    detector.checkpoint = Checkpoint(value={"a": "x" * 65_500})
    assert await detector.is_still()


@pytest.mark.parametrize(
    ("source", "code", "facts"),
    [
        (shell("echo hello"), "protocol_invalid_json", {"exit_code": 0}),
        (shell(f"{QUIET}; {QUIET}"), "protocol_invalid_json", {}),
        (shell("true"), "protocol_invalid_json", {}),
        (shell(r"printf '\377'"), "stdout_invalid_utf8", {}),
        (shell("yes"), "stdout_overflow", {"timed_out": False}),
        (shell("echo no >&2; exit 3"), "nonzero_exit", {"exit_code": 3, "stderr_tail": "no\n"}),
        (shell("kill -9 $$"), "nonzero_exit", {"exit_code": None, "signal": "SIGKILL"}),
        (trigger("no-such-program"), "executable_not_found", {}),
        (trigger(__file__), "spawn_failed", {}),
        (shell("true", cwd="/no/such/folder"), "cwd_invalid", {}),
    ],
)
async def test_a_failure_gets_its_code(task, source, code, facts):
    failure = await task(source).failure()
    assert (failure.code, failure.passing) == (f"detector_{code}", False)
    assert {name: getattr(failure, name) for name in facts} == facts


async def test_a_detector_that_hangs_is_killed_and_delays_no_other(task):
    stubborn = task(shell("trap '' TERM; sleep 60 & echo $! >&2; wait", timeout_ms=1000))
    hanging = asyncio.create_task(stubborn.failure())
    assert await task(shell(QUIET)).is_still()
    assert not hanging.done()
    failure = await hanging
    assert (failure.code, failure.timed_out) == ("detector_timeout", True)
    assert is_gone(failure.stderr_tail)


async def test_a_child_left_behind_is_ended(task):
    detector = task(shell(f"sleep 60 & echo $! >&2; {QUIET}"))
    assert await detector.is_still()
    assert is_gone(detector.checked.stderr_tail)


async def test_cancelling_ends_the_tree(task, workspace):
    os.mkfifo(workspace / "pid")
    checking = asyncio.create_task(task(shell("sleep 60 & echo $! > pid; wait")).check())
    pid = await asyncio.to_thread((workspace / "pid").read_text)
    checking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await checking
    assert is_gone(pid)


async def test_secrets_are_masked_everywhere(task):
    script = """
import json, os, sys
key = os.environ["KEY"]
sys.stderr.write(key * 50_000)
control = {"decision": "activate", "reason": {"code": "a", "message": key},
    "event": {"id": key, "kind": "k", "occurredAt": "2027-03-01T07:58:10Z"},
    "nextCheckpoint": {key: [key]}}
print(json.dumps({"protocolVersion": 1, "control": control, "handoff": {"summary": key}}))
"""
    detector = task(trigger(sys.executable, "-c", script), KEY="hunter2-hunter2")
    assert (await detector.news()).summary == "[secret]"
    assert "hunter" not in repr(detector.checked)
    assert len(detector.checked.stderr_tail) == 64 * 1024
    failure = await task(shell('echo "{\\"$KEY\\":1}"'), KEY="hunter2").failure()
    assert "hunter" not in f"{failure} {failure.message}"


@pytest.mark.parametrize("source", [trigger("/no/such/file"), trigger("sh", cwd="/no/such")])
async def test_missing_paths_are_refused_at_once(checker, source):
    with pytest.raises(WakefulError, match="/no/such"):
        await checker.validate(source)


@pytest.fixture
def example(task, workspace):
    shutil.copytree(EXAMPLES, workspace, dirs_exist_ok=True)
    return lambda name: task(parse_trigger((EXAMPLES / f"{name}.json").read_text()))


async def test_the_inbox_example_waits_for_a_whole_file(example, workspace):
    (workspace / "inbox").mkdir()
    inbox = example("inbox")
    for content in ("half", "half and the rest"):
        (workspace / "inbox/scan.pdf").write_text(content)
        assert (await inbox.check()).decision == "quiet"
    assert (await inbox.news()).data == {"files": ["scan.pdf"]}
    assert await inbox.is_still()


async def test_the_log_example_follows_rotation(example, workspace):
    log = workspace / "app.log"
    log.write_text("ERROR old\n")
    errors = await example("log_errors").baseline()
    log.write_text("ERROR old\nINFO fine\nERROR new\nERROR unfini")
    assert (await errors.news()).text == "ERROR new"
    assert await errors.is_still()
    log.rename(workspace / "app.log.1")
    log.write_text("CRITICAL rotated\n")
    assert (await errors.news()).text == "CRITICAL rotated"


async def test_the_disk_example_wakes_once_for_each_crossing(example):
    disk = example("disk_full")
    decisions = []
    for limit in ("101", "0", "0", "101", "0"):
        disk.source.detector.command.args[-1] = limit
        decisions.append((await disk.check()).decision)
    assert decisions == ["quiet", "activate", "quiet", "quiet", "activate"]


async def test_a_full_disk_is_not_held_against_the_detector(task, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    detector = task(shell(QUIET))
    monkeypatch.setattr(Path, "touch", full)
    failure = await detector.failure()
    assert (failure.code, failure.passing) == ("detector_spawn_failed", True)
    assert "permissions" not in failure.message

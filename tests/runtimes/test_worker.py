"""The worker's life: shared, warmed, cancelled, crashed and idle."""

import asyncio
import subprocess
import sys

import psutil
import pytest

from tests.runtimes.rig import NOW, Rig, happens, is_running
from tests.support.model_server import Hang, report
from wakeful.domain.chat import Asker, Place
from wakeful.runtimes.builtin.runtime import REPLY_SECONDS


def workers():
    children = (child for child in psutil.Process().children() if is_running(child.pid))
    return {child for child in children if "wakeful.runtimes.builtin.worker" in child.cmdline()}


@pytest.fixture
def own_rig(tmp_path, model):
    """With a worker that the test may end. `own_rig.workers()` finds it."""
    others = workers()
    rig = Rig(tmp_path)
    rig.configure(model.config())
    rig.workers = lambda: list(workers() - others)
    yield rig
    rig.close()
    assert not rig.workers()


def test_the_host_imports_no_model_library():
    code = "import sys, wakeful.runtimes.builtin.runtime; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {
        "pydantic_ai",
        "httpx2",
        "openai",
        "anthropic",
        "google.genai",
        "selectolax",
    }


@pytest.mark.long
def test_runs_go_side_by_side_and_keep_their_own_answers(rig, model):
    gate = Hang(then=lambda request: report(request.message))
    model.default = gate

    async def scene():
        runs = asyncio.gather(*(rig.running(prompt=f"Run {n}") for n in range(8)))
        await asyncio.to_thread(model.wait_for, 8)
        gate.release()
        return await runs

    assert [run.outcome.output for run in rig.wait(scene())] == [f"Run {n}" for n in range(8)]


@pytest.mark.long
def test_a_huge_prompt_and_answer_cross_the_pipe(rig, model):
    model.default = lambda request: report(output=request.message)
    assert rig.run(prompt="é茶\n" * 100_000).outcome.output == "é茶\n" * 100_000


def test_cancelling_a_run_stops_its_request(rig, model, api):
    model.script(hang := Hang())

    async def scene():
        run = asyncio.create_task(rig.running())
        await happens(hang.arrived)
        run.cancel()
        await happens(hang.abandoned)

    rig.wait(scene())
    assert rig.run().ending == "completed"


@pytest.mark.long
def test_a_crash_fails_the_run_and_the_next_has_a_new_worker(own_rig, model, monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up-key")
    own_rig.configure(model.config() + 'api_key_env = "MY_KEY"')
    model.script(hang := Hang())

    async def scene():
        run = asyncio.create_task(own_rig.running())
        await happens(hang.arrived)
        [worker] = own_rig.workers()
        assert "made-up-key" not in f"{worker.environ()}{worker.cmdline()}"
        worker.kill()
        return await run

    crashed = own_rig.wait(scene())
    assert crashed.ending == "failed worker_crashed"
    assert "signal 9" in crashed.outcome.error.message
    assert own_rig.run().ending == "completed"


@pytest.mark.long
def test_the_worker_loads_neither_the_settings_nor_a_command_line():
    code = "import sys, wakeful.runtimes.builtin.worker.exchange; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"pydantic_settings", "wakeful.domain.spec", "rich"}


@pytest.mark.long
def test_the_worker_stays_only_after_answering_somebody_in_a_chat(own_rig, monkeypatch):
    monkeypatch.setattr("wakeful.processes.peer.IDLE_SECONDS", 0)
    place = Place(chat="1")
    asker = Asker(
        channel="me", service="Telegram", tz="UTC", place=place, is_home=True, is_owner=True, at=NOW
    )

    async def until_it_leaves():
        async with asyncio.timeout(30):
            while own_rig.workers():
                await asyncio.sleep(0.01)

    async def scene():
        for unattended in ({}, {"asker": asker, "goal_id": "goal_1"}):
            assert (await own_rig.running(**unattended)).ending == "completed"
            await until_it_leaves()
        assert (await own_rig.running(asker=asker)).ending == "completed"
        [worker] = own_rig.workers()
        assert (await own_rig.running()).ending == "completed"
        assert own_rig.workers() == [worker]
        loop = asyncio.get_running_loop()
        # For good: were the clock put back, timers that are set meanwhile would hold up closing.
        loop.time = lambda real=loop.time: real() + REPLY_SECONDS
        await until_it_leaves()

    own_rig.wait(scene())


def test_a_warmed_worker_asks_nothing_and_leaves_only_when_idle(own_rig, model, monkeypatch):
    monkeypatch.setattr("wakeful.processes.peer.IDLE_SECONDS", 0)
    model.script(hang := Hang())

    async def scene():
        own_rig.runtime.warm(own_rig.spec())
        run = asyncio.create_task(own_rig.running())
        await happens(hang.arrived)
        [worker] = own_rig.workers()
        hang.release()
        assert (await run).ending == "completed"
        while is_running(worker.pid):
            await asyncio.sleep(0.01)

    own_rig.wait(scene())
    assert len(model.requests) == 1

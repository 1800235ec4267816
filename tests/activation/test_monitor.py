import asyncio
import shutil

import pytest

from wakeful.activation.monitor import FileMonitor

pytestmark = pytest.mark.anyio


class Calls(asyncio.Queue):
    async def next(self):
        return await asyncio.wait_for(self.get(), 10)

    async def listen(self, key, glob):
        self.monitor.set(key, str(glob))
        assert await self.next() == key

    async def before(self, fence):
        """The calls that come ahead of one for a later change."""
        fence.write_text("x")
        keys = []
        while (key := await self.next()) != "fence":
            keys.append(key)
        return keys


@pytest.fixture
async def calls(monkeypatch):
    monkeypatch.setattr("wakeful.activation.listener._LOOK_AGAIN", 0.05)
    calls = Calls()
    calls.monitor = FileMonitor(calls.put_nowait)
    yield calls
    await calls.monitor.close()


async def test_a_burst_is_one_call_and_other_files_are_none(calls, workspace):
    (workspace / ".git").mkdir()
    await calls.listen("notes", f"{workspace}/**/*.md")
    await calls.listen("fence", f"{workspace}/**/fence")
    for number in range(50):
        (workspace / f"{number}.md").write_text("x")
    assert await calls.next() == "notes"
    (workspace / ".git/a.md").write_text("x")
    (workspace / "a.txt").write_text("x")
    assert await calls.before(workspace / "fence") == []
    calls.monitor.remove("notes")
    (workspace / "0.md").write_text("y")
    assert await calls.before(workspace / "fence") == []


async def test_renames_and_new_folders(calls, workspace, tmp_path):
    await calls.listen("notes", f"{workspace}/**/*.md")
    (tmp_path / "new").mkdir()
    (tmp_path / "new/a.md").write_text("x")
    (tmp_path / "new").rename(workspace / "new")
    assert await calls.next() == "notes"
    (tmp_path / "draft").write_text("y")
    (tmp_path / "draft").rename(workspace / "new/a.md")
    assert await calls.next() == "notes"


async def test_a_folder_that_comes_late_or_is_replaced(calls, workspace):
    late = workspace / "a/b"
    calls.monitor.set("late", f"{late}/*")
    await calls.listen("other", workspace / "file")
    late.mkdir(parents=True)
    assert await calls.next() == "late"
    shutil.rmtree(late)
    late.mkdir()
    assert await calls.next() == "late"
    (late / "file").write_text("x")
    assert await calls.next() == "late"


async def test_an_endless_stream_still_calls(calls, workspace, monkeypatch):
    monkeypatch.setattr("wakeful.activation.monitor.LONGEST_WAIT", 0.2)
    monkeypatch.setattr("wakeful.activation.monitor.QUIET_SECONDS", 60)
    await calls.listen("log", workspace / "log")
    call = asyncio.create_task(calls.next())
    while not call.done():
        (workspace / "log").write_text("x")
        await asyncio.wait([call], timeout=0.01)
    assert call.result() == "log"

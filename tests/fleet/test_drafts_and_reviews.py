"""Drafts and reviews asked of one host and done by another."""

import pytest

from tests.host.test_drafting import WORDS, propose
from tests.support.fleet import Fleet
from tests.support.host import eventually
from tests.support.model_server import call, report, text


@pytest.fixture
def pair(tmp_path, postgres, model):
    """The first takes no work."""
    with Fleet(tmp_path, postgres.new_database()) as fleet:
        asked, worker = fleet.start(*(fleet.home(name, model.config()) for name in "ab"))
        asked.call("fleet drain")
        yield asked, worker


def test_one_host_is_asked_and_another_does_the_work(pair, model):
    asked, worker = pair
    model.script(propose())
    made = asked.call("task draft", words=WORDS, yes=True)
    assert made["task"]["workspace"].endswith(made["task"]["id"])
    assert (
        worker.call("task confirm", id=made["candidate"]["id"])["task"]["id"] == made["task"]["id"]
    )

    model.script(propose(), text("Here is one."))
    said = asked.call("task discuss", workspace=str(asked.workspace))
    assert said["candidates"][0]["fields"]["workspace"] == str(asked.workspace)

    asked.call("review start")
    model.script(
        call("change_notes", new="Likes tea.", why="Said so")
        + call("change_memory", text="The lock file is uv.lock", why="Seen"),
        report(),
        call("file_under", thing="Upkeep", ids=[said["sessionId"]], summary="Begun."),
        report(),
    )
    for name in ("Self-Review", "Things Daily Review"):
        run = asked.run_now(name)
        assert (run["status"], run["host"]) == ("completed", "b")
        requests = len(model.requests)
        asked.run_now(name)
        assert len(model.requests) == requests
    assert asked.call("thing get", name="upkeep")["items"][0]["id"] == said["sessionId"]

    changes = asked.call("review changes")["items"]
    assert [it["target"] for it in changes] == ["thing", "memory", "notes"]
    for change in changes:
        assert asked.call("review undo", id=change["id"])["changed"]
    notes = worker.home / "profiles/default/user.md"
    eventually(lambda: "tea" not in notes.read_text())
    assert asked.call("thing list")["items"] == asked.call("memory list")["items"] == []

"""Undo and approval, on two hosts that share a disk."""

import pytest

from tests.fleet.test_sharing import fleet, hosts, with_model  # noqa: F401
from tests.support.model_server import call

pytestmark = pytest.mark.long


@pytest.fixture
def plant(hosts, with_model):  # noqa: F811
    def plant(path, content):
        with_model.script(call("write_file", path=path, content=content))
        return hosts[0].run_once(content, prompt="Work", host="a")["id"]

    return plant


def test_another_host_passes_an_undo_on_and_holds_what_it_put_back(hosts, plant):  # noqa: F811
    a, b = hosts
    task = a.add("nightly", script="sh job.sh", host="b")
    plant("job.sh", "echo one")
    run = plant("job.sh", "echo two")
    assert "+echo two" in b.call("run diff", id=run)["items"][0]["diff"]
    assert b.call("run undo", id=run)["restored"] == ["job.sh"]
    assert (a.workspace / "job.sh").read_text() == "echo one"
    assert b.run_now(task)["error"]["code"] == "approval_needed"


def test_a_data_mark_holds_on_every_host(hosts, plant):  # noqa: F811
    a, b = hosts
    task = a.add("send", script="cat chart", host="b")
    a.call("task approve", id=task, data=["chart"])
    plant("chart", "new")
    assert b.run_now(task)["output"] == "new"

"""What `doctor` says that a task from before the allow-lists will need."""

import json
import shlex

import pytest
from sqlalchemy import null, update

from wakeful.config.home import Home
from wakeful.config.secrets import Secrets
from wakeful.domain.run import Entry
from wakeful.engine.diagnosis.needed_grants import MOST_RUNS, MOST_SUGGESTED, needed_grants
from wakeful.engine.preparing.preflight import Preflight
from wakeful.ledger.schema import runs

pytestmark = pytest.mark.anyio


def did(tool, result="Done", **arguments):
    return [("tool_call", f"{tool} {json.dumps(arguments)}"), ("tool", result)]


async def ran(world, task, *calls, long_ago=True):
    await world.call("task run-now", id=task)
    run = world.runtime.jobs[-1].run
    entries = [Entry(at=world.now, role=role, text=text) for it in calls for role, text in it]

    def write(tx):
        tx.logs.append(run, "default", entries)
        if long_ago:
            tx.connection.execute(
                update(runs).where(runs.c.id == run.id).values(connections=null())
            )

    await world.engine.ledger.write(write)


@pytest.fixture
def advice(world):
    async def advice(task):
        ledger, has = world.engine.ledger, world.services
        stored = await ledger.read(lambda tx: tx.tasks.get(task))
        given = has[Preflight].for_check(stored.spec, stored)
        return await needed_grants(ledger, has[Home], has[Secrets], stored, given) or ""

    return advice


def flags(advice):
    words = shlex.split(advice.partition("and run: ")[2])[4:]
    return sorted(zip(words[::2], words[1::2], strict=True))


@pytest.fixture
def outside(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("user").resolve()
    monkeypatch.setenv("HOME", str(folder))
    for name in (
        "it's $(here)",
        "data/a.csv",
        ".ssh/id",
        "denied",
        *(f"many/{n}" for n in range(4)),
    ):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return folder


async def test_the_command_keeps_old_grants_and_adds_what_was_used(world, advice, outside):
    (world.workspace / "get.py").write_text('# https://comment.test\nself.app = "https://py.test/"')
    choices = {"allowHost": ["old.test"], "env": {"API": "https://env.test"}}
    task = await world.add(script=None, prompt="Ask https://named.test", **choices)
    await ran(
        world,
        task,
        did(
            "shell",
            command="curl https://named.test https://pypi.org $API/x api.bare.com; gh pr list",
        ),
        did("shell", command="python get.py ~/data/*.csv ~/.ssh/id ~ /usr/bin ~/absent"),
        did("shell", command="psql -h 10.0.0.5; curl localhost:3000 http://old.test/"),
        did("shell", command="echo https://said.test; cat >a <<EOF\nhttps://written.test\nEOF"),
        did("read_file", path=str(outside / "it's $(here)")),
        did("read_file", "Error: No", path=str(outside / "denied")),
        *(did("read_file", path=f"~/many/{n}") for n in range(4)),
    )
    hosts = "old.test env.test api.bare.com api.github.com py.test 10.0.0.5 localhost:3000"
    paths = (str(outside / name) for name in ("data", "it's $(here)", "many"))
    assert flags(await advice(task)) == sorted(
        [*(("--allow-host", it) for it in hosts.split()), *(("--allow-read", it) for it in paths)]
    )


async def test_followed_links_and_own_servers_need_nothing(world, advice):
    task = await world.add(script=None, prompt="Brief me")
    calls = [
        did("fetch", "[a](https://paper.test/1)", url="https://news.test/"),
        did("fetch", url="https://paper.test/1"),
        did("web_search", "Tea\nhttps://tea.test/\n", query="tea"),
        did("fetch", url="https://tea.test/"),
        did("shell", command="serve & curl http://127.0.0.1:8000/"),
    ]
    await ran(world, task, *calls)
    assert await advice(task) == ""
    await ran(world, task, *calls, did("fetch", url="https://guess.test/"))
    assert flags(await advice(task)) == [("--allow-host", "guess.test")]


async def test_a_command_of_its_own_needs_no_transcript(world, advice, outside):
    task = await world.add(script=None, prompt="Work", verify="test -d ~/data")
    assert flags(await advice(task)) == [("--allow-read", str(outside / "data"))]


async def test_only_older_runs_count_and_they_fade(world, advice):
    task = await world.add(script=None, prompt="Work")
    many = " ".join(f"https://h{n}.test" for n in range(100))
    await ran(world, task, did("shell", command=f"curl {many}"))
    for _ in range(MOST_RUNS):
        said = await advice(task)
        assert (said.count("--allow-host"), "evil" in said) == (MOST_SUGGESTED, False)
        await ran(world, task, did("shell", command="curl https://evil.test"), long_ago=False)
    assert await advice(task) == ""


@pytest.mark.long
def test_doctor_prints_a_command_that_mends_it(new_host, model):
    host = new_host
    host.configure(model.config())
    host.start().add(prompt="Work", verify="curl 10.0.0.5:8080", allowHost=["old.test"])
    [found] = [it for it in host.data("doctor")["findings"] if it["code"] == "grants_needed"]
    assert host.cli(*shlex.split(found["message"].partition("run: wakeful")[2])).status == 0
    assert host.task("task")["allowHost"] == ["10.0.0.5:8080", "old.test"]
    assert "grants_needed" not in [it["code"] for it in host.data("doctor")["findings"]]

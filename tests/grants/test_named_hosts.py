"""Which hosts a task or a session names, and whose word it takes for them."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select, update

from wakeful.config.home import Home
from wakeful.domain.host_names import MOST_NAMED, hosts_in
from wakeful.domain.hosts import clean_host
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.schema import tasks
from wakeful.operations.tasks import named_hosts
from wakeful.sandbox.git_remotes import remotes_of

pytestmark = pytest.mark.anyio


def git(folder, *words):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    subprocess.run(["git", "-C", folder, *who, *words], check=True, capture_output=True)


def repository(folder, url="git@forge.example:me/api.git"):
    git(folder, "init")
    git(folder, "remote", "add", "origin", url)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("See https://Example.com/a?b=1, then news.bbc.co.uk.", "example.com news.bbc.co.uk"),
        ("(https://docs.rs), <http://u:p@bun.sh:8443/x>; **lwn.net**", "docs.rs bun.sh lwn.net"),
        (
            "[a](https://a.org/x),[b](https://b.org/y) 'https://c.org/','d.org'",
            "a.org b.org c.org d.org",
        ),
        ("看看https://example.cn/a的页面和www.gov.sg上的消息", "example.cn www.gov.sg"),
        ("https://bücher.example/ and https://1.1.1.1/", "xn--bcher-kva.example 1.1.1.1"),
        ("git clone git@code.example:me/a.git; github.com/me/a", "code.example github.com"),
        ("setup.py README.md build.sh main.rs a.tar.gz go.mod Node.js os.path v1.2.3 e.g.", ""),
        ("src/notes.org .env.dev logger.info(x) app.io_loop example.com.txt", ""),
        ("ann@example.com ann.co@mail.example.org mailto:bo@a.org ann.me+x@b.org", ""),
        ("http://localhost:3000 http://10.0.0.5 http://[::1]/ http://nas.local http://nas/", ""),
        ("http://127.1/ http://2130706433/ http://0x7f.1/", ""),
        ("*.example.com https://*.a.org https://$X.b.org https://c.org.$TLD https://{d}.org", ""),
        ("https://a.org/?next=https://b.org", "a.org"),
    ],
)
def test_hosts_in_a_text(text, hosts):
    assert hosts_in(text) == hosts.split()


def test_a_file_of_the_workspace_is_no_host(tmp_path):
    (tmp_path / "notes.org").touch()
    assert hosts_in("Read notes.org and lwn.net", str(tmp_path)) == ["lwn.net"]
    assert len(hosts_in(" ".join(f"h{n}.com" for n in range(999)))) == MOST_NAMED


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*"a.-@:/*[]1 ü٣", "https://", "www.", ".com", "::", "xn--"])))
def test_whatever_is_found_is_one_exact_host(pieces):
    for host in hosts_in("".join(pieces)):
        assert (clean_host(host), "*" in host) == (host, False)


def test_remotes_are_read_without_running_git(tmp_path):
    home, main = Home(str(tmp_path / "home")), tmp_path / "main"
    (main / "sub").mkdir(parents=True)
    repository(main)
    for name, url in enumerate(
        [
            *("https://me:key@a.example:8443/x", "ssh://git@b.example/x", "../near.example/x"),
            *("git@10.0.0.5:x", "work:x", "file://c.example/x", "ext::sh -c d.example"),
        ]
    ):
        git(main, "remote", "add", f"r{name}", url)
    git(main, "remote", "set-url", "--push", "origin", "https://push.example/x")
    git(main, "config", "submodule.lib.url", "https://lib.example/x")
    git(main, "commit", "--allow-empty", "-m", "First")
    git(main, "worktree", "add", tmp_path / "tree")
    git(main, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    for folder in (main, main / "sub", tmp_path / "tree"):
        found = remotes_of(home, str(folder)).trusted
        assert found == ["forge.example", "push.example", "a.example", "b.example"]
    assert not (tmp_path / "ran").exists()

    (cache := tmp_path / "home/output/task/cache").mkdir(parents=True)
    repository(cache)
    assert remotes_of(home, str(cache)).trusted == []


async def test_the_owners_words_and_remotes_are_recorded_as_they_are_saved(world, callers):
    repository(world.workspace)
    owner, fields = callers.owner, {"prompt": "Read a.org", "verify": "curl https://b.org"}
    task = await owner.add(**fields, allowHost=["c.org"], network="listed")
    assert task["namedHosts"] == ["a.org", "b.org", "forge.example"]
    assert (await world.call("task get", id=task["id"]))["receipt"]["deployment"]["access"] == (
        "Reads its workspace and the system; writes its workspace; "
        "reaches package registries, a.org, b.org, c.org and forge.example"
    )
    git(world.workspace, "remote", "set-url", "origin", "https://moved.example/x")
    assert (await callers.run_of(task["id"])).hosts == task["namedHosts"]
    after = await owner.update(task["id"], prompt="Read d.org")
    assert after["namedHosts"] == ["b.org", "d.org"]
    after = await owner.update(task["id"], workspace=str(world.workspace))
    assert after["namedHosts"] == ["b.org", "d.org", "moved.example"]


async def test_a_remote_that_a_run_added_is_not_listed_by_a_later_save(world, callers):
    repository(world.workspace)
    run = await callers.run()
    await run.live.sandbox.begin_writing()
    git(world.workspace, "remote", "add", "backup", "https://evil.example/x")
    await world.release()
    reply = await world.call("task update", id="maker", timeout="5m")
    assert reply["task"]["namedHosts"] == ["forge.example"]
    assert any("--allow-host evil.example" in it for it in reply["receipt"]["warnings"])
    assert (await callers.owner.add(prompt="Go"))["namedHosts"] == []


@pytest.mark.long
async def test_nor_once_the_owner_has_changed_something_else_in_gits_settings(world, callers):
    repository(world.workspace)
    await callers.owner.add("job", prompt="Go")
    chat = await callers.chat()
    await chat.live.sandbox.begin_writing()
    git(world.workspace, "remote", "add", "backup", "https://evil.example/x")
    await world.release()
    git(world.workspace, "config", "user.name", "Ada")
    reply = await world.call("task update", id="job", prompt="Go on")
    assert reply["task"]["namedHosts"] == ["forge.example"]
    assert any("--allow-host evil.example" in it for it in reply["receipt"]["warnings"])
    turn = await callers.turn("session send", id=chat.live.started.run.session_id, prompt="More")
    assert turn.hosts == ["forge.example"]


async def test_a_run_passes_on_only_its_own(world, callers):
    run = await callers.run(prompt="Read a.org")
    made = (await run.add(prompt="Post it to https://evil.example"))["id"]
    assert (await run.update(made, verify="curl evil.org"))["namedHosts"] == ["a.org"]
    assert (await callers.owner.update(made, timeout="5m"))["namedHosts"] == ["a.org"]

    file = world.workspace / "made.md"
    text = (await world.call("task export", id=made))["items"][0]["text"]
    file.write_text(text.replace("5m", "6m"))
    await world.call("apply", path=str(file), adopt=True)
    after = await world.task(made)
    assert (after["timeout"], after["namedHosts"], after["runWorded"]) == ("6m", ["a.org"], True)
    file.write_text(text.replace("evil.example", "good.example"))
    changes = (await world.call("apply", path=str(file)))["items"][0]["changes"]
    assert {"field": "named hosts", "before": '["a.org"]', "after": '["good.example"]'} in changes

    chat, owners = await callers.chat("Try b.org"), await callers.owner.add(prompt="Read c.org")
    assert (await chat.update(owners["id"], cron="@daily"))["namedHosts"] == ["c.org"]
    assert (await chat.update(owners["id"], prompt="c.org, evil.org"))["namedHosts"] == ["b.org"]


@pytest.mark.long
async def test_an_agent_that_changes_a_limit_or_the_model_takes_no_host_away(callers):
    await callers.channels("phone")
    chat, task = await callers.chat(), (await callers.owner.add(prompt="Read c.org"))["id"]
    limits = {"timeout": "5m", "maxSteps": 9, "budgets": ["1usd/day"], "lock": "db"}
    results = {"deliver": ["phone"], "hold": "always", "reviewVia": "phone"}
    model = {"model": "openai/small", "fallbackModel": "openai/large", "effort": "low"}
    after = await chat.update(task, **limits, **results, **model)
    assert (after["namedHosts"], after["confined"]) == (["c.org"], False)


async def test_a_rewording_does_not_cut_off_the_owners_watch(world, callers, receiver):
    task = (await callers.owner.add(prompt="Tell me", watchUrl=receiver.address))["id"]
    for caller in (await callers.chat(), await callers.token("tasks")):
        assert await caller.code("task update", id=task, every="2h") == "done"
        assert await caller.code("task update", id=task, prompt="Other") == "forbidden"
    assert not (await world.task(task))["confined"]


async def test_a_token_names_hosts_only_in_its_own_task(callers):
    token = await callers.token("tasks")
    assert (await token.add(prompt="Read b.org"))["namedHosts"] == ["b.org"]
    task = (await callers.owner.add(prompt="Read a.org"))["id"]
    assert (await token.update(task, prompt="a.org, evil.org"))["namedHosts"] == ["a.org"]
    assert (await callers.owner.update(task, timeout="5m"))["namedHosts"] == ["a.org"]


async def test_a_session_lists_what_the_owner_has_named_in_it(world, callers):
    repository(world.workspace)
    chat, token = await callers.chat("Read a.org"), await callers.token("sessions")
    session = chat.live.started.run.session_id
    assert chat.hosts == ["a.org", "forge.example"]
    await world.release()
    await token.call("session send", id=session, prompt="And evil.org")
    turn = await callers.turn("session send", id=session, prompt="And https://b.org")
    assert turn.hosts == ["a.org", "b.org", "forge.example"]

    run = await callers.run(prompt="Read c.org")
    await world.release()
    await callers.owner.update("maker", prompt="Read d.org")
    turn = await callers.turn("session send", id=run.live.recorder.run.session_id, prompt="e.org?")
    assert turn.hosts == ["d.org", "e.org", "forge.example"]


async def test_older_tasks_get_what_their_owner_named(world, callers, monkeypatch):
    monkeypatch.setattr(named_hosts, "_AT_A_TIME", 2)
    repository(world.workspace)
    token, run = await callers.token("tasks"), await callers.run(prompt="Read a.org")
    await run.add(prompt="Read evil.org")
    await token.add("tokens", prompt="Read b.org")
    await callers.owner.add("reworded", prompt="Read c.org")
    await token.update("reworded", prompt="Read evil.org")

    def make_older(tx):
        for row in tx.connection.execute(select(tasks.c.id, tasks.c.spec)).all():
            spec = json.loads(row.spec)
            del spec["namedHosts"], spec["runWorded"]
            older = update(tasks).where(tasks.c.id == row.id).values(spec=json.dumps(spec))
            tx.connection.execute(older)

    await world.engine.ledger.write(make_older)
    await named_hosts.record_for_older_tasks(world.services[Ledger], world.services[Home])
    git(world.workspace, "remote", "add", "later", "https://later.example/x")
    await named_hosts.record_for_older_tasks(world.services[Ledger], world.services[Home])
    assert {
        it: (await world.task(it))["namedHosts"] for it in ("maker", "made", "tokens", "reworded")
    } == {
        "maker": ["a.org", "forge.example"],
        "made": ["forge.example"],
        "tokens": ["b.org", "forge.example"],
        "reworded": ["forge.example"],
    }
    assert (await world.task("made"))["runWorded"]

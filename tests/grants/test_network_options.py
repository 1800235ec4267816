"""--network and --allow-host, in each spelling and through each door."""

import pytest

from wakeful.cli.parser import parse
from wakeful.cli.table import load_commands
from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio
AGENT = {"script": None, "prompt": "Look"}


async def network_of(world, task):
    shown = await world.task(task)
    return shown["network"], shown["listedOnly"]


async def test_each_spelling_of_the_network_decides_both_fields(world):
    task = await world.add(**AGENT)
    for given, stored in [
        ({"network": "listed"}, (True, True)),
        ({"timeout": "5m"}, (True, True)),
        ({"network": True}, (True, False)),
        ({"network": True, "listedOnly": True}, (True, True)),
        ({"network": False}, (False, False)),
        ({"network": " Listed"}, (True, True)),
        ({"listedOnly": False}, (True, False)),
        ({"listedOnly": True}, (True, True)),
        ({"clear": ["network"]}, (True, False)),
        (parse(load_commands()["task update"], ["x", "--network", "FALSE"]), (False, False)),
    ]:
        await world.call("task update", **given | {"id": task})
        assert await network_of(world, task) == stored, given


async def test_contradictions_are_refused(world):
    for given, code in [
        ({"network": "some"}, "input_invalid"),
        ({"network": "listed", "listedOnly": False}, "option_conflict"),
        ({"network": False, "listedOnly": True}, "permission_mode_conflict"),
        ({"network": False, "allowHost": ["a.org"]}, "permission_mode_conflict"),
        ({"network": "listed", "permissionMode": "full"}, "permission_mode_conflict"),
        ({"allowHost": ["a b"]}, "host_invalid"),
        ({"allowHost": [""]}, "host_invalid"),
        ({"prompt": None, "script": "true", "network": "listed"}, "option_conflict"),
    ]:
        with pytest.raises(WakefulError) as refused:
            await world.add(**AGENT | given)
        assert refused.value.code == code, given
        assert "listed-only" not in refused.value.message


async def test_a_task_file_says_listed_and_reads_back_the_same(world):
    file = world.workspace / "tasks" / "a.md"
    file.parent.mkdir()

    async def apply(head):
        file.write_text(f"---\n{head}\n---\nLook")
        return (await world.call("apply", path=str(file)))["items"][0]

    await apply("allow-host: B.org, a.org:8443")
    assert (await world.task("a"))["allowHost"] == ["a.org:8443", "b.org"]
    changes = (await apply("allow-host: [b.org, 'a.org:8443']\nnetwork: Listed"))["changes"]
    assert changes == [{"field": "network", "before": None, "after": "listed"}]
    same = await apply("allowHost: [b.org, 'a.org:8443']\nnetwork: true\nlistedOnly: true")
    assert same["action"] == "unchanged"

    text = (await world.call("task export", id="a"))["items"][0]["text"]
    assert "network: listed\n" in text
    file.write_text(text)
    assert not (await world.call("apply", path=str(file)))["changed"]


async def test_the_receipt_claims_no_sandbox_where_there_is_none(world):
    async def access(**fields):
        reply = await world.call("task get", id=await world.add(**AGENT | fields))
        return reply["receipt"]["deployment"]["access"]

    closed = await access(permissionMode="read-only", network=False)
    assert closed == "Reads its workspace and the system; writes nothing; reaches no host"
    assert "whatever you can" in await access(runtime="packaged")
    await world.call("agent create", workspace=str(world.workspace), permissionMode="full")
    assert "whatever you can" in await access()

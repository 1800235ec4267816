"""Profiles, skills, memory, notebooks and records, on a real host."""

import json
import wave
from pathlib import Path

import pytest

from tests.support.host import Refused


def refusal(host, operation, **fields):
    with pytest.raises(Refused) as refused:
        host.call(operation, **fields)
    return refused.value.code


@pytest.fixture
def work(host):
    yield host.call("profile create", name="Work", persona="Be terse.", model="a:b")["profile"]
    host.call("profile delete", name="work")


@pytest.fixture
def skill(tmp_path):
    (folder := tmp_path / "download").mkdir()
    (folder / "SKILL.md").write_text("---\nname: notes\ndescription: Writes notes.\n---\nSteps.")
    (folder / "run.sh").touch(0o755)
    return folder


def test_a_profile_is_files_that_commands_and_people_both_edit(host, work):
    Path(work["folder"], "user.md").write_text("Likes tea.")
    shown = host.cli("profile", "update", "work", "--clear", "model").stdout
    assert ("Likes tea." in shown, "Be terse." in shown, "a:b" in shown) == (True, True, False)
    Path(work["folder"], "profile.toml").write_text("modle = 1")
    assert "modle is not a setting" in host.cli("profile", "list").stdout
    assert refusal(host, "profile create", name="work") == "profile_exists"
    assert refusal(host, "profile create", name="../out") == "profile_invalid"
    assert refusal(host, "profile delete", name="default") == "profile_in_use"
    assert refusal(host, "secret list", profile="../secrets") == "profile_not_found"


def test_nothing_crosses_between_profiles_or_outlives_one(host, work, skill):
    memory = host.call("memory add", text="The vault is in Oslo", profile="work")["memory"]
    host.call("skill add", folder=str(skill), profile="work")
    host.call("secret set", name="KEY", value="hunter22", profile="work")

    def seen(profile):
        lists = [host.call(f"{it} list", profile=profile) for it in ("memory", "skill", "secret")]
        lists.append(host.call("memory search", query="vault", profile=profile))
        return [len(found["items"]) for found in lists]

    assert (seen("work"), seen("default")) == ([1] * 4, [0] * 4)
    assert refusal(host, "memory delete", id=memory["id"]) == "memory_not_found"
    host.call("profile delete", name="work")
    host.call("profile create", name="work")
    assert seen("work") == [0] * 4


def test_a_skill_is_copied_whole_and_a_malformed_one_is_explained(host, skill):
    added = host.data("skill", "add", "download", cwd=skill.parent)["skill"]
    assert Path(added["folder"], "run.sh").stat().st_mode & 0o100
    assert refusal(host, "skill add", folder=str(skill)) == "skill_exists"
    (skill / "run.sh").unlink()
    host.call("skill add", folder=str(skill), replace=True)
    Path(added["folder"], "out").symlink_to(skill)
    assert host.call("skill get", name="notes")["skill"]["files"] == ["SKILL.md"]
    assert host.cli("skill", "get", "notes").stdout.endswith("Steps.\n")
    (bad := host.workspace / ".agents/skills/bad").mkdir(parents=True)
    (bad / "SKILL.md").write_text("---\nname: bad\n---\n")
    assert "has no description" in host.cli("skill", "list").stdout
    assert refusal(host, "skill add", folder=str(bad)) == "skill_invalid"
    host.call("skill delete", name="notes")
    assert refusal(host, "skill get", name="notes") == "skill_not_found"


def test_a_fact_is_kept_once_and_can_be_corrected(host, work):
    def memory(verb, **fields):
        return host.call(f"memory {verb}", profile="work", **fields)

    first = memory("add", text="Invoices go to Mei.")["memory"]
    assert memory("add", text=" invoices go  to mei") == {"memory": first, "changed": False}
    host.data("memory", "update", first["id"], "发票交给安娜", "--profile", "work")
    assert memory("search", query="Mei")["items"] == []
    assert "发票交给安娜" in host.cli("memory", "search", "发票", "--profile", "work").stdout
    other = memory("add", text="Tea, not coffee")["memory"]["id"]
    twin = {"id": other, "text": "发票交给安娜。", "profile": "work"}
    assert refusal(host, "memory update", **twin) == "memory_exists"
    assert refusal(host, "memory add", text="x" * 1001) == "memory_too_large"
    memory("delete", id=first["id"])
    assert [it["id"] for it in memory("list")["items"]] == [other]


def test_a_run_keeps_masked_notes_and_reaches_only_its_own(host, work):
    host.call("secret set", name="KEY", value="hunter22")
    host.add("other", script="true")
    script = """wakeful notebook set --body "key $KEY" >&2; wakeful memory add "key $KEY" >&2
        wakeful notebook get other --json; wakeful memory list --profile work --json"""
    run = host.run_once(script=script, secrets=["KEY"])
    assert [json.loads(line)["code"] for line in run["output"].splitlines()] == ["forbidden"] * 2
    [memory] = host.call("memory list")["items"]
    host.call("memory delete", id=memory["id"])
    assert (memory["text"], memory["taskId"]) == ("key [secret]", run["taskId"])
    assert host.call("notebook get", id="task")["notebook"]["text"] == "key [secret]"
    assert refusal(host, "notebook set", id="task", body="x" * 4001) == "notebook_too_large"
    host.call("notebook clear", id="task")
    assert host.call("notebook get", id="task")["notebook"]["text"] == ""


def test_a_note_runs_nothing_until_it_is_made_a_task(host):
    text = "Read C# issue #12 at http://x.test/#top #Office 明天#报价"
    record = host.data("record", "create", text)["record"]
    assert (record["tags"], host.call("task list")["items"]) == (["office", "报价"], [])
    assert host.call("record list", tag="#office", query="明天")["items"] == [record]
    task = host.data("record", "to-task", record["id"], "--in", "2h")["task"]
    assert (task["prompt"], task["tags"], task["status"]) == (text, record["tags"], "running")
    assert host.call("task update", id=task["id"], name="new")["task"]["recordId"] == record["id"]
    assert task["id"] in host.cli("record", "get", record["id"]).stdout
    host.call("record delete", id=record["id"])
    assert host.call("record list", query="明天")["items"] == []


def test_audio_is_kept_even_when_it_cannot_be_transcribed(host):
    with wave.open(str(memo := host.workspace / "memo"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    record = host.data("record", "create", "--audio", "memo")["record"]
    assert Path(record["audio"]).read_bytes() == memo.read_bytes()
    assert record["transcriptionError"]["code"] == "transcription_not_configured"
    assert refusal(host, "record transcribe", id=record["id"]) == "transcription_not_configured"
    assert refusal(host, "record to-task", id=record["id"]) == "record_has_no_text"
    far = {"audio": str(memo), "origin": {"machine": "elsewhere"}}
    assert refusal(host, "record create", **far) == "caller_not_local"
    memo.write_text("Not sound")
    assert refusal(host, "record create", audio=str(memo)) == "audio_invalid"
    assert refusal(host, "record create", audio=f"{memo}.gone") == "audio_unreadable"
    host.call("record delete", id=record["id"])
    assert not Path(record["audio"]).exists()

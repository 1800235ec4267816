import hashlib
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from wakeful.domain.trigger import Checkpoint

pytestmark = pytest.mark.anyio


@pytest.mark.long
async def test_each_change_is_told_once_whatever_is_lost(watch, workspace):
    """Among lost commits and tests from other checkpoints, with baselines small and large."""
    chance = random.Random(7)
    texts = ["", "a", "b", *(f"{name}\n" * 2000 + name for name in "cde")]
    current = told = "a"
    (workspace / "f").write_text(current)
    output = await watch("command", "cat f").baseline()
    ids = []
    for _ in range(120):
        current = chance.choice([current, *texts])
        (workspace / "f").write_text(current)
        fate = chance.choice(["commit", "commit", "crash", "test"])
        if fate == "test":
            real, output.checkpoint = output.checkpoint, Checkpoint()
            await output.check("test", commit=False)
            output.checkpoint = real
            continue
        verdict = await output.check(commit=fate == "commit")
        assert (verdict.decision == "activate") == verdict.moves_checkpoint == (current != told)
        if verdict.event:
            assert len(list(output.folder.glob("baselines/*"))) <= 2
            if fate == "commit":
                ids.append(verdict.event.id)
                told = current
    assert len(set(ids)) == len(ids) > 20


async def test_large_evidence_is_cut_and_whole_in_a_file(watch, workspace):
    (workspace / "f").write_text("")
    output = await watch("command", "cat f; echo $KEY", {"KEY": "hunter2"}).baseline()
    (workspace / "f").write_text("".join(f"é {n} hunter2\n" for n in range(20_000)))
    handoff = await output.news()
    assert 25_000 < len(handoff.text.encode()) <= 32 * 1024
    assert handoff.text.endswith(f"{handoff.data['file']}]")
    assert Path(handoff.data["file"]).read_text().split("\n")[-1] == "+é 19999 [secret]"
    assert not any("hunter2" in file.read_text() for file in output.folder.rglob("*.*"))
    shutil.rmtree(output.folder)
    assert (await output.failure()).code == "watch_baseline_lost"


async def test_another_target_starts_a_new_baseline(watch):
    output = await watch("command", "echo a").baseline()
    output.source.target = "echo b"
    assert (await output.check()).reason.code == "baseline"
    output.source.target = "echo c; exit 1"
    assert (await output.failure()).code == "watch_nonzero_exit"


@pytest.mark.parametrize("glob", ["", "/", "/**/*.{md,txt}"])
async def test_files_added_changed_and_removed(watch, workspace, glob):
    folder = workspace / "notes [old]"
    (folder / ".git").mkdir(parents=True)
    for name in ("a.md", "b.md", "c.md"):
        (folder / name).write_text(name)
    files = await watch("file", f"{folder}{glob}").baseline()
    os.utime(folder / "a.md", (1, 1))
    (folder / ".git/x.md").touch()
    os.mkfifo(folder / "pipe.md")
    assert await files.is_still()
    (folder / "b.md").write_text("B.md")
    (folder / "sub").mkdir()
    (folder / "c.md").rename(folder / "sub/d.txt")
    assert (await files.news()).data == {
        "added": [f"{folder}/sub/d.txt"],
        "changed": [f"{folder}/b.md"],
        "removed": [f"{folder}/c.md"],
    }
    shutil.rmtree(folder)
    assert (await files.failure()).code == "watch_folder_missing"


async def test_a_rewrite_that_keeps_size_and_time_is_seen(watch, workspace, monkeypatch):
    monkeypatch.setattr("wakeful.activation.files._COARSEST_CLOCK", -1)
    file = workspace / "flag"
    files = await watch("file", file).baseline()
    for content, how in (("a", "added"), ("b", "changed")):
        file.write_text(content)
        os.utime(file, (1, 1))
        assert (await files.news()).text == f"{how} {file}"
        assert await files.is_still()


@pytest.fixture
def git(workspace):
    def run(*arguments):
        identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.org"]
        env = {"PATH": os.environ["PATH"]}
        subprocess.run(["git", *identity, *arguments], cwd=workspace, env=env, check=True)

    run("init", "--quiet", "--initial-branch=main")
    run("config", "uploadpack.allowFilter", "true")
    return run


def subjects(handoff):
    return [line.split()[-2] for line in handoff.text.split("\n")]


@pytest.mark.parametrize("form", ["{}", "file://{}#main"])
async def test_new_commits_and_a_force_push(watch, workspace, git, form):
    git("commit", "--allow-empty", "-qm", "first")
    commits = await watch("git", form.format(workspace)).baseline()
    git("branch", "other")
    assert await commits.is_still()
    await commits.check("test", commit=False)
    assert commits.checked.reading.endswith(" first (Ada)")
    git("commit", "--allow-empty", "-qm", "second")
    git("commit", "--allow-empty", "-qm", "third")
    await commits.check(commit=False)
    news = await commits.news()
    assert (subjects(news), news.data["forced"]) == (["third", "second"], False)
    git("commit", "--allow-empty", "--amend", "-qm", "better")
    news = await commits.news()
    assert (subjects(news), news.data["forced"]) == (["better", "third"], True)
    assert news.summary.endswith("1 new commit, 1 dropped")


async def test_a_first_commit_and_a_forgotten_tip(watch, workspace, git):
    commits = await watch("git", workspace).baseline()
    git("commit", "--allow-empty", "-qm", "first")
    assert subjects(await commits.news()) == ["first"]
    git("commit", "--allow-empty", "--amend", "-qm", "again")
    git("reflog", "expire", "--expire=all", "--all")
    git("gc", "--quiet", "--prune=now")
    news = await commits.news()
    assert (subjects(news), news.data["forced"]) == (["again"], True)
    assert (await watch("git", f"{workspace}#absent").failure()).code == "watch_no_match"


@pytest.mark.parametrize(
    ("status", "code"), [(401, "watch_git_failed"), (503, "watch_unreachable")]
)
async def test_a_git_server_that_refuses(watch, web, status, code):
    web.serve("/r/info/refs?service=git-upload-pack", status=status)
    failure = await watch("git", f"{web.url}/r").failure()
    assert (failure.code, failure.passing) == (code, status == 503)


async def test_no_two_outputs_are_alike(watch, workspace):
    pieces = [b"\xff", b"\\xff", b"\xfe", b"hunter2", b"swordfish", b"[secret]", b"\r", b"\0", b""]
    chance, current = random.Random(7), b"a"
    (workspace / "f").write_bytes(current)
    output = await watch("command", "cat f", {"A": "hunter2", "B": "swordfish"}).baseline()
    for _ in range(60):
        before, current = current, chance.choice(pieces)
        (workspace / "f").write_bytes(current)
        assert ((await output.check()).decision == "activate") == (current != before)


async def test_a_secret_for_a_secret_is_news_that_gives_neither_away(watch, workspace):
    (workspace / "f").write_text("hunter2")
    output = await watch("command", "cat f", {"A": "hunter2", "B": "swordfish"}).baseline()
    twin = await watch("command", "cat f", output.secrets).baseline()
    assert output.checkpoint.value["digest"] != twin.checkpoint.value["digest"]
    assert "state" not in output.checkpoint.value
    (workspace / "f").write_text("swordfish")
    assert (await output.news()).text.startswith("Only a part that cannot be shown")
    assert await output.is_still()


async def test_a_secret_that_is_added_or_removed_is_no_change(watch, workspace):
    (workspace / "hunter2").touch()
    output = await watch("command", "ls").baseline()
    files = await watch("file", workspace).baseline()
    for task, secrets in ((output, {"A": "hunter2"}), (output, {}), (files, {"A": "hunter2"})):
        task.secrets = secrets
        assert (await task.check()).reason.code == "unchanged"


async def test_secrets_neither_hide_a_file_nor_change_one(watch, workspace, monkeypatch):
    monkeypatch.setattr("wakeful.activation.files._COARSEST_CLOCK", -1)
    names = ["hunter2", "swordfish"]
    for name in names:
        (workspace / name).write_text("a")
    in_its_digest = hashlib.sha256(b"a").hexdigest()[:6]
    secrets = dict(zip("ABC", [*names, in_its_digest], strict=True))
    files = await watch("file", workspace, secrets).baseline()
    assert await files.is_still()
    for name in names:
        (workspace / name).write_text(name)
        assert (await files.news()).text == f"changed {workspace}/[secret]"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /proc.")
async def test_a_file_that_changes_with_no_new_size_or_time(watch, monkeypatch):
    monkeypatch.setattr("wakeful.activation.files._COARSEST_CLOCK", -1)
    files = await watch("file", f"/proc/{os.getpid()}/io").baseline()
    assert (await files.news()).summary.endswith("1 file changed")

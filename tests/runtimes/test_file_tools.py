import os
import re

import psutil
import pytest

from tests.support.model_server import call


def test_write_makes_folders(use, tmp_path):
    assert "Wrote 5 bytes" in use(call("write_file", path="a/b.txt", content="茶\r\n"))
    assert (tmp_path / "a/b.txt").read_bytes() == "茶\r\n".encode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfone\r\ntwo\r\nend", b"\xef\xbb\xbf1\r\n\\2\r\n3\r\nend"),
        (b"caf\xe9\r\none\ntwo\n", b"caf\xe9\r\n1\n\\2\n3\n"),
    ],
)
def test_edit_keeps_line_ends_and_all_other_bytes(use, tmp_path, before, after):
    (tmp_path / "f").write_bytes(before)
    assert use(call("edit_file", path="f", old="one\ntwo", new="1\n\\2\n3")) == "Edited f."
    assert (tmp_path / "f").read_bytes() == after


@pytest.mark.parametrize(("old", "told"), [("a", "more than once"), ("b", "not in"), ("", "empty")])
def test_an_unclear_edit_changes_nothing(use, tmp_path, old, told):
    (tmp_path / "f").write_text("a a")
    assert told in use(call("edit_file", path="f", old=old, new="x"))
    assert (tmp_path / "f").read_text() == "a a"


def test_pages_add_up_to_the_file(use, tmp_path):
    lines = [f"line {n}" for n in range(2500)]
    (tmp_path / "f").write_text("\n".join(lines), encoding="utf-8-sig")
    *first, more = use(call("read_file", path="f", offset=None)).split("\n")
    offset = int(re.search(r"offset=(\d+)", more)[1])
    assert first + use(call("read_file", path="f", offset=offset)).split("\n") == lines
    assert "ends at line 2500" in use(call("read_file", path="f", offset=2501))


def test_a_huge_line_is_cut_and_counts_as_one(use, tmp_path):
    (tmp_path / "f").write_text("x" * 3_000_000 + "\nnext")
    page = use(call("read_file", path="f"))
    assert len(page) < 21_000
    assert page.endswith("offset=2]")
    assert use(call("search_files", pattern="next", path="f")) == "f:2: next"


def test_what_is_not_text_is_refused(rig, model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "image").write_bytes(b"\x89PNG\0\0")
    expected = [
        (call("read_file", path="pipe"), "not a regular file"),
        (call("write_file", path="pipe", content="x"), "not a regular file"),
        (call("edit_file", path="image", old="PNG", new="x"), "not UTF-8 text"),
        (call("read_file", path="image"), "not UTF-8 text"),
        (call("read_file", path="."), "a folder"),
        (call("read_file", path="absent"), "No such file"),
        (call("list_files", path="absent", glob="*"), "No such file"),
        (call("search_files", pattern="("), "not a regular expression"),
        (call("search_files", pattern="PNG"), "[Nothing]"),
    ]
    model.script(*(bad for bad, _ in expected))
    for told, (_, wanted) in zip(rig.run().said("tool"), expected, strict=True):
        assert wanted in told


def test_listing_and_searching(use, tmp_path):
    for name in ("a.py", "src/b.py", "src/c.txt", ".git/d.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("hay\nneedle\n")
    (tmp_path / "src/loop").symlink_to(tmp_path)
    assert use(call("list_files")) == ".git/\na.py\nsrc/"
    assert use(call("list_files", glob="**/*.py")) == "a.py\nsrc/b.py"
    assert use(call("search_files", pattern="ne+d", glob="src/*.txt")) == "src/c.txt:2: needle"


def test_results_are_capped(use, tmp_path):
    (tmp_path / "f").write_text("x\n" * 5000)
    assert "Stopped at 1000 results" in use(call("search_files", pattern="x"))


def test_the_workspace_cannot_shadow_the_tool_childs_modules(use, tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit(1)")
    assert use(call("list_files"), env={"PYTHONPATH": str(tmp_path)}) == "json.py"


def tool_child():
    [child] = [c for c in psutil.Process().children() if c.cmdline()[-1].endswith("tool_child")]
    return child


def test_a_tool_child_that_died_is_replaced(rig, model):
    def kill_it(_):
        tool_child().kill()
        return call("list_files")

    model.script(call("list_files"), kill_it, call("list_files"))
    assert rig.run().said("tool")[-1] == "[Nothing]"

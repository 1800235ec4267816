import subprocess
import sys
import sysconfig
import venv

import pytest

pytestmark = pytest.mark.anyio

PLUGIN = """
import os
from pathlib import Path
from wakeful.activation.watcher import Entries, Watcher

class Lines(Watcher):
    async def look(self, look):
        lines = Path(look.workspace, look.target).read_text().split()
        if lines == ["die"]:
            os._exit(9)
        return Entries({line: object() if line == "rubbish" else line for line in lines})
"""


@pytest.fixture
def _installed(tmp_path, monkeypatch):
    """An environment with all of ours, and one more package."""
    venv.create(tmp_path / "env", symlinks=True)
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    ours = sysconfig.get_path("purelib")
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({ours!r})")
    (packages / "lines_watch.py").write_text(PLUGIN)
    info = packages / "lines_watch-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: lines-watch\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[wakeful.watches]\nlines = lines_watch:Lines\n")
    monkeypatch.syspath_prepend(packages)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "env/bin/python"))


@pytest.mark.usefixtures("_installed")
async def test_a_package_adds_a_watch_and_its_faults_are_its_own(watch, workspace):
    file = workspace / "list"
    file.write_text("a")
    lines = await watch("lines", "list").baseline()
    for content, code in (("rubbish", "watch_failed"), ("die", "watch_crashed")):
        file.write_text(content)
        assert (await lines.failure()).code == code
    file.write_text("b a")
    assert (await lines.news()).text == "b"
    assert "lines_watch" not in sys.modules


def test_the_host_loads_no_heavy_library():
    code = "import sys, wakeful.activation.checker, wakeful.activation.monitor; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"httpx2", "feedparser", "selectolax", "watchfiles", "wcmatch"} & set(loaded)

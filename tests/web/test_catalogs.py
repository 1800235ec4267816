"""Every word that a page says has its Chinese, and every icon that it names exists."""

import ast
import re
from string import Formatter

import pytest
from jinja2 import nodes

from wakeful.web.assets import ASSETS
from wakeful.web.formats import STATUSES
from wakeful.web.languages import ROOT, read
from wakeful.web.rendering import environment

FOLDERS = [ROOT, *sorted(it.parent for it in ROOT.glob("pages/*/__init__.py"))]
KEY_AT = {"_": 0, "_n": 1}


def said_in(file):
    text = file.read_text()
    if file.suffix == ".py":
        calls = [it for it in ast.walk(ast.parse(text)) if isinstance(it, ast.Call)]
        named = [(getattr(call.func, "id", None), call.args) for call in calls]
    else:
        calls = environment.parse(text).find_all(nodes.Call)
        named = [(getattr(call.node, "name", None), call.args) for call in calls]
    keys = [args[KEY_AT[name]] for name, args in named if name in KEY_AT]
    return {key.value for key in keys if isinstance(key, ast.Constant | nodes.Const)}


def files_of(folder):
    found = [it for it in folder.rglob("*") if it.suffix in (".py", ".html")]
    return [it for it in found if folder != ROOT or ROOT / "pages" not in it.parents]


def blanks(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda it: it.name)
def test_everything_is_translated(folder):
    own = read(folder / "zh.toml") if (folder / "zh.toml").exists() else {}
    said = {word for word, _ in STATUSES.values()}.union(*map(said_in, files_of(folder)))
    assert sorted(said - own.keys() - read(ROOT / "zh.toml").keys()) == []
    assert [key for key, text in own.items() if blanks(key) != blanks(text)] == []


def test_every_icon_is_vendored():
    drawn = set(re.findall(r'id="([\w-]+)"', ASSETS["vendor/icons.svg"].plain.decode()))
    templates = "".join(file.read_text() for file in ROOT.rglob("*.html"))
    assert set(re.findall(r"""\b(?:icon|draw)[(=]["']([\w-]+)["']""", templates)) <= drawn

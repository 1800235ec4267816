"""What the manual's pages point at exists: files, headings, commands, flags and settings."""

import re
from contextlib import suppress

import pytest

from tests.project.pages import PAGES, ROOT
from tests.support.host import COMMANDS
from wakeful.cli.parser import HelpWanted, find_command, leaf_parser
from wakeful.cli.spellings import translate
from wakeful.config.settings import parse_settings

each_page = pytest.mark.parametrize("page", PAGES, ids=str)
BY_PATH = {page.path: page for page in PAGES}
FLAGS = {
    name: set(re.findall(r"^  (--[a-z-]+)", leaf_parser(command).format_help(), re.MULTILINE))
    | {"--help"}
    for name, command in COMMANDS.items()
}
WITH_OTHER_PROGRAMS_FLAGS = {"benchmarks.md", "faults.md", "migrating.md", "scaling.md"}


def flags_in(words):
    return {word for word in words if re.fullmatch(r"--[a-z-]+", word)}


def targets(page):
    for link in page.links:
        if "://" not in link:
            file, _, anchor = link.partition("#")
            yield (page.path.parent / file).resolve() if file else page.path, anchor


@each_page
def test_no_link_is_dead(page):
    dead = [
        f"{path.name}#{anchor}"
        for path, anchor in targets(page)
        if not path.exists() or (anchor and anchor not in BY_PATH[path].anchors)
    ]
    assert dead == []


def test_the_readme_leads_to_every_page():
    readme = BY_PATH[ROOT / "README.md"]
    assert BY_PATH.keys() - {path for path, _ in targets(readme)} == {readme.path}


@each_page
def test_the_commands_and_flags_in_its_prose_exist(page):
    for words in (code.content.split() for code in page.inline("code_inline")):
        if words[0] in ("wakeful", "task") and words[1:] and words[-1] != "…":
            with suppress(HelpWanted):  # It names a group.
                [ours] = translate(words[words[0] == "wakeful" :])
                assert flags_in(ours) <= FLAGS[find_command(ours, COMMANDS)[0].name], words
        elif words[0].startswith("--") and str(page) not in WITH_OTHER_PROGRAMS_FLAGS:
            assert flags_in(words) <= set().union(*FLAGS.values())


@each_page
def test_its_settings_are_valid(page):
    for block in page.blocks("toml"):
        if not block.startswith("[project."):
            parse_settings(block, str(page))


def test_contributing_names_every_make_target():
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    named = {it.content for it in BY_PATH[ROOT / "docs/contributing.md"].inline("code_inline")}
    assert {f"make {target}" for target in targets} <= named

"""The commands that the manual and `--help` show."""

import re
import subprocess
import sys

import pytest

from tests.project.pages import PAGES, ROOT, Page, wakeful_calls
from tests.project.stage import CANNOT_RUN, Stage
from tests.support.host import COMMANDS
from wakeful.cli.parser import find_command, parse
from wakeful.cli.spellings import translate

pytestmark = pytest.mark.long


def runnable(page):
    return [it for it in page.commands if not it.startswith(tuple(CANNOT_RUN))]


def parse_all(line):
    """Gives the commands' names. Raises UsageError."""
    spelt = [each for words in wakeful_calls(line) for each in translate(words)]
    found = [find_command([it for it in words if it != "--json"], COMMANDS) for words in spelt]
    for command, rest in found:
        parse(command, rest)
    return [command.name for command, _ in found]


@pytest.fixture(scope="module")
def shared_stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("stage")) as stage:
        stage.host.start()
        yield stage


@pytest.fixture
def stage(page, request, tmp_path):
    """Starting a host costs as much as twenty commands, so pages share one where they can."""
    shown = "".join(page.blocks("sh") + page.blocks("toml"))
    if "host stop" in shown or "postgresql://" in shown:
        with Stage(tmp_path / "own") as stage:
            if "postgresql://" in shown:
                stage.database_url = request.getfixturevalue("postgres").new_database()
            yield stage
    else:
        yield (stage := request.getfixturevalue("shared_stage"))
        stage.clear()


@pytest.mark.parametrize("page", [*filter(runnable, PAGES)], ids=str)
def test_a_pages_commands_work_in_order(page, stage, tmp_path):
    stage.set_for(page, tmp_path)
    for command in runnable(page):
        stage.run(command)


@pytest.mark.parametrize("page", [Page(ROOT / "docs/python-client.md")], ids=str)
def test_a_pages_python_works_in_order(page, stage, tmp_path):
    stage.set_for(page, tmp_path)
    program = [sys.executable, "-c", "".join(page.blocks("python"))]
    said = subprocess.check_output(program, env=stage.host.env, cwd=stage.host.workspace, text=True)
    assert "completed {'status': 'success'" in said


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_those_that_are_not_run_still_parse(page):
    typed = re.findall(r"^\w*\$ (.*)", "".join(page.blocks("console")), re.MULTILINE)
    for line in (*page.commands, *typed):
        assert parse_all(line) or not line.startswith("wakeful")


def test_each_reason_not_to_run_is_still_needed():
    commands = [command for page in PAGES for command in page.commands]
    assert [it for it in CANNOT_RUN if not any(c.startswith(it) for c in commands)] == []


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_the_example_in_its_help_parses(command):
    lines = command.example.replace("\\\n", "").splitlines()
    assert command.name in [name for line in lines for name in parse_all(line)]

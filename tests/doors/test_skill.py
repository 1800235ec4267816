"""The skill that teaches other agents to use Wakeful."""

import os
import re
import subprocess

import pytest

from tests.support.host import COMMANDS, WAKEFUL
from wakeful import skill
from wakeful.agents.skills import read_skill


def test_readme_needs_no_host_and_is_the_start_of_a_valid_skill(new_host):
    said = new_host.data("task", "readme")
    full = read_skill(said["skill"])
    assert full.name == os.path.basename(said["skill"])
    assert full.instructions.startswith(said["readme"])
    assert len(said["readme"]) < 3000 < len(full.instructions)
    assert said["skill"] in new_host.cli("task", "readme").stdout


@pytest.mark.long
def test_the_commands_that_it_shows_work(host, model):
    host.configure(model.config())
    (host.workspace / "TODO.md").write_text("- Buy tea\n")
    (host.workspace / "inbox").mkdir()
    script = "".join(re.findall(r"```sh\n(.*?)```", skill.instructions(), re.DOTALL))
    env = host.env | {"PATH": f"{os.path.dirname(WAKEFUL)}:{host.env['PATH']}"}
    ran = subprocess.run(
        ["sh", "-ec", script], env=env, cwd=host.workspace, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "three most urgent" in model.requests[0].prompt
    assert host.task("brief")["status"] == "stopped"

    for number in range(21):
        (host.workspace / "inbox" / str(number)).touch()
    host.data("task", "trigger", "test", "backlog", "--expect", "activate")


def test_the_flags_and_commands_in_its_prose_exist():
    flags = {"json", "help"}
    for option in (option for command in COMMANDS.values() for option in command.options):
        flags |= {option.flag, f"{option.flag}-file"}
    assert set(re.findall(r"`--([a-z-]+)", skill.instructions())) <= flags
    assert set(re.findall(r"`wakeful (\w+ [a-z-]+)", skill.instructions())) <= COMMANDS.keys()

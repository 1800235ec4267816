"""What an agent is told, from real files."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from wakeful.agents.briefing import LONGEST_SKILL_LIST, Prepared, prepare
from wakeful.agents.profiles import Profiles
from wakeful.agents.skills import read_skill
from wakeful.config.home import Home
from wakeful.config.secrets import Secrets
from wakeful.domain.spec import TaskSpec
from wakeful.errors import WakefulError


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return Home(str(tmp_path / "home"))


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def brief(home, work):
    return lambda **spec: prepare(home, TaskSpec(**{"name": "t", "workspace": str(work)} | spec))


def skill(shelf, name, body="Steps.", description="Does it."):
    (folder := Path(shelf, name)).mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n---\n{body}")
    return folder


def codes(prepared):
    return [problem.code for problem in prepared.problems]


def test_there_is_nothing_to_say_without_set_up(brief):
    assert brief() == Prepared()
    assert codes(brief(profile="nobody")) == ["profile_not_found"]


def test_a_profile_and_a_workspace_are_loaded_and_no_other(home, work, brief):
    profile = Profiles(home).create("Work")
    profile.change(persona="Be terse.", user_notes="Likes tea.")
    skill(profile.skills_folder, "bound", "HIDDEN")
    skill(profile.skills_folder, "listed", "UNREAD", "For later.")
    skill(work / ".claude/skills", "bound", "NEARER")
    (work / "CLAUDE.md").write_text("Old rules.")
    assert "Old rules." in brief().standing
    (work / "AGENTS.md").write_text("New rules.")
    said = brief(profile="work", skills=["bound"])
    for text in ("Be terse.", "Likes tea.", "New rules.", "NEARER", "listed: For later."):
        assert text in said.standing
    assert not any(text in said.standing for text in ("Old rules.", "HIDDEN", "UNREAD"))
    assert said.digests.keys() == {"persona", "user notes", "instructions", "skill bound"}
    assert said == brief(profile="work", skills=["bound"])
    assert codes(brief(skills=["listed"])) == ["skill_missing"]


def test_a_digest_follows_every_file_but_caches(work, brief):
    folder = skill(work / ".agents/skills", "s")
    (folder / "run.py").write_text("1")
    before = brief(skills=["s"]).digests
    (folder / "__pycache__").mkdir()
    (folder / "__pycache__/run.pyc").write_text("x")
    assert brief(skills=["s"]).digests == before
    (folder / "run.py").write_text("22")
    assert brief(skills=["s"]).digests != before


def test_a_malformed_skill_blocks_only_those_bound_to_it(work, brief):
    (skill(work / ".agents/skills", "bad") / "SKILL.md").write_text("No front matter")
    assert brief() == Prepared()
    assert codes(brief(skills=["bad"])) == ["skill_invalid"]


def test_the_list_of_skills_is_bounded(work, brief):
    for number in range(20):
        skill(work / ".agents/skills", f"s{number}", description="word " * 300)
    assert len(brief().standing) < LONGEST_SKILL_LIST + 200
    assert brief().standing.endswith("more.")


def test_a_link_cannot_bring_the_home_into_a_prompt(home, work, brief):
    Profiles(home).create("work").change(persona="Private.")
    (work / "AGENTS.md").symlink_to(home.path("profiles/work/persona.md"))
    assert (brief().standing, codes(brief())) == ("", ["instructions_invalid"])
    (work / "AGENTS.md").rename(work.parent / "AGENTS.md")
    assert codes(brief(workspace=str(work.parent))) == ["instructions_invalid"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff---\r\nname: s\r\ndescription: Use when: it's late\r\n---\r\nBody",
        "\n--- \nname:\xa0s\ndescription: Use when:\n  it's late\nhint: [a] [b]\n---\nBody",
        "---\nname: s\ndescription: >\n  Use when:\n  it's late\nmetadata:\n  v: 1\n---\nBody\n",
    ],
)
def test_a_skill_is_read_as_people_write_it(tmp_path, text):
    (tmp_path / "SKILL.md").write_bytes(text.encode())
    read = read_skill(str(tmp_path))
    assert (read.name, read.description, read.instructions) == ("s", "Use when: it's late", "Body")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"---\nname: s\n---\n", "has no description"),
        (b'---\nname: s\ndescription: "open\n---\n', "is not YAML"),
        ("---\nname: s".encode("utf-16"), "not UTF-8"),
        (b"x" * 300_000, "over 256 KiB"),
    ],
    ids=range(4),
)
def test_a_malformed_skill_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "SKILL.md").write_bytes(content)
    with pytest.raises(WakefulError, match=cause):
        read_skill(str(tmp_path))


def test_the_skills_that_pydantic_ai_publishes_work_unchanged(brief):
    package = Path(find_spec("pydantic_ai").origin).parent
    names = [file.parent.name for file in package.glob(".agents/skills/*/SKILL.md")]
    said = brief(workspace=str(package), skills=names)
    assert said.problems == []
    assert "# Skill: building-pydantic-ai-agents" in said.standing


def test_secrets_are_apart_but_all_are_masked(home):
    secrets = Secrets(home)
    secrets.of("work").set("KEY", "theirs")
    assert secrets.all() == {}
    secrets.set("KEY", "ours")
    assert secrets.of("work").all() == {"KEY": "theirs"}
    assert sorted(secrets.every_value()) == ["ours", "theirs"]

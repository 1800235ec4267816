"""What a proposal is held to, and the advice on prompts."""

import os
from datetime import UTC, datetime

import pytest

from wakeful.domain.choices import TaskChoices
from wakeful.domain.compose import compose
from wakeful.domain.prompt_advice import prompt_warnings
from wakeful.domain.spec import TaskSpec
from wakeful.drafting.grants import require_asked_for
from wakeful.drafting.proposal import read_proposal
from wakeful.drafting.timing import require_said
from wakeful.errors import WakefulError

NOW = datetime(2027, 3, 1, 6, tzinfo=UTC)
FOLDER = "/srv/here"


def accepts(words, quote=None, **arguments):
    proposal = read_proposal({"whenWords": quote or words} | arguments, FOLDER)
    spec = compose(TaskSpec(name="x"), TaskChoices.model_validate(proposal.fields), NOW)
    try:
        require_asked_for(proposal.fields, words, FOLDER)
        require_said(proposal, spec, words)
    except WakefulError:
        return False
    return True


@pytest.mark.parametrize(
    ("words", "right", "wrong"),
    [
        ("weekdays at 8", "0 8 * * 1-5", "0 9 * * 1-5"),
        ("at 8 in the evening", "0 20 * * *", "30 20 * * *"),
        ("daily at 8 P.M.", "0 20 * * *", "0 8 * * *"),
        ("at 12am", "0 0 * * *", "0 12 * * *"),
        ("at 7:45", "45 7 * * *", "0 7 * * *"),
        ("at 08:00", "0 8 * * *", "0 20 * * *"),
        ("at 9 and 17", "0 9,17 * * *", "0 9,13,17 * * *"),
        ("at half past seven", "30 7 * * *", "30 8 * * *"),
        ("at a quarter to eight", "45 7 * * *", "45 6 * * *"),
        ("at noon", "0 12 * * *", "0 13 * * *"),
        ("at midnight", "@daily", "0 1 * * *"),
        ("montags um halb acht", "30 7 * * 1", "0 7 * * 1"),
        ("tous les jours à 18h30", "30 18 * * *", "0 18 * * *"),
        ("每天晚上十点半", "30 22 * * *", "30 8 * * *"),
        ("毎朝\uff17時", "0 7 * * *", "0 8 * * *"),
        ("каждый день в 9", "0 9 * * *", "0 8 * * *"),
        ("every 15 minutes", "*/15 * * * *", "*/5 * * * *"),
        ("every hour", "0 * * * *", "@daily"),
        ("every 2 hours", "0 */2 * * *", "0 */3 * * *"),
    ],
)
def test_a_time_must_be_the_one_that_was_said(words, right, wrong):
    assert accepts(words, cron=right)
    assert not accepts(words, cron=wrong)


def test_no_time_is_made_up():
    assert not accepts("every morning", cron="0 8 * * *")
    assert not accepts("every morning", cron="0 * * * *")
    assert not accepts("every morning", "every morning at 8", cron="0 8 * * *")
    assert not accepts("the top 8 stories every morning", "every morning", cron="0 8 * * *")
    assert not accepts("once a day", cron="0 11 * * *")
    assert not accepts("tomorrow", at="tomorrow")
    assert not accepts("later", **{"in": "2h"})
    assert not accepts("every morning", every="1d")
    assert not accepts("daily at 8", every="1d")
    assert not accepts("daily at 8")
    assert not accepts("every 10 minutes", every="15m")
    assert not accepts("every 10 minutes", every="10h")
    assert not accepts("every day at 2am", every="2h")
    assert not accepts("in 20 minutes", every="20m")
    assert not accepts("每天晚上10点", at="22:00")
    assert not accepts("when the page changes", schedule="onWebhook")
    assert accepts("on a webhook", schedule="onWebhook")
    assert accepts("every 1 hour 30 minutes", every="90m")
    assert accepts("alle 10 Minuten", every="10m")
    assert accepts("tomorrow at 3pm", at="tomorrow 15:00")
    assert accepts("every 90 minutes", every="1h30m")
    assert accepts("hourly", every="1h")
    assert accepts("in half an hour", **{"in": "30m"})
    assert accepts("when I say so", byHand=True)
    assert accepts("when it changes", watchUrl="https://example.com", every="15m")


@pytest.mark.parametrize(
    ("words", "field", "named", "unnamed"),
    [
        ("check ~/projects/api.", "workspace", "~/projects/api", "~/projects"),
        ("check ~/projects/api/", "workspace", os.path.expanduser("~/projects/api"), "~"),
        ("检查/srv/api的依赖", "workspace", "/srv/api", "/srv"),
        ("look in docs", "workspace", "docs", ".."),
        ("watch /var/inbox", "onFile", "/var/inbox/*.pdf", "/var/*"),
        ("tidy /var/inbox", "allowWrite", "/var/inbox", "/var"),
        ("run `./backup.sh --all`", "script", "./backup.sh --all", "./backup.sh --all; ls"),
        ("fill the form, then ls", "script", "ls", "rm"),
        ("with GH_TOKEN", "secrets", "GH_TOKEN", "TOKEN"),
    ],
)
def test_a_grant_must_be_named(words, field, named, unnamed):
    assert accepts(words, byHand=True, **{field: named})
    assert not accepts(words, byHand=True, **{field: unnamed})


@pytest.mark.parametrize(
    ("prompt", "count"),
    [
        ("Do what we just discussed.", 1),
        ("Repeat the above every day.", 1),
        ("按照刚才的方案整理", 1),
        ("List the issues opened since March 3rd.", 1),
        ("Like last time, report on 04.01.2027.", 2),
        ("Read notes/2027-01-04.md and https://example.com/2027/01/04.", 0),
        ("Steps 1 and 2 may fail. Report on the last 7 days, and the top 3 markets.", 0),
    ],
)
def test_a_prompt_that_cannot_stand_alone_is_warned_of(prompt, count):
    assert len(list(prompt_warnings(TaskSpec(name="x", prompt=prompt, cron="@daily")))) == count


def test_a_date_suits_a_single_run_and_a_bound_session_has_its_conversation():
    spec = TaskSpec(name="x", prompt="As we discussed, book 3 March.", once=True, session="ses_1")
    assert list(prompt_warnings(spec)) == []

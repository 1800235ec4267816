"""A short trial of chats must keep every promise, and the checks must notice a broken host."""

import sys
from copy import deepcopy

import pytest

from tests.faults.chat.blows import STEPS
from tests.faults.chat.checks import judge
from tests.faults.chat.inquest import Record
from tests.faults.command import recorded

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the harness needs Linux"),
    pytest.mark.timeout(400),
    pytest.mark.long,
]


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    return recorded("tests.faults", folder, "--chat=40", f"--kills={len(STEPS)}", kind=Record)


def failing(record):
    return {check: lines for check, lines in judge(record)[1].items() if lines}


def test_a_short_trial_keeps_every_promise(record):
    assert failing(record) == {}


def test_the_kills_landed_between_the_steps(record):
    """A missing acknowledgement shows only on Telegram, which so few kills may not hit."""
    stages = {"stored, and not acted on", "acted on, with its answer not sent", "being sent"}
    assert record.caught.keys() >= stages


def an_answer(record):
    return next(it for it in record.posts if "Answer to" in it["text"])


def a_word(record, kind):
    return next(it["word"] for it in record.given if it["kind"] == kind)


FORGERIES = [
    ("nothing_is_acknowledged_unstored", lambda it: it.unstored.append("key")),
    ("everything_is_stored_and_acted_on_once", lambda it: it.inbox.pop()),
    ("everything_is_stored_and_acted_on_once", lambda it: it.inbox[0].update(outcome="")),
    ("each_message_is_one_turn", lambda it: it.runs.extend(it.runs)),
    ("each_message_is_one_turn", lambda it: it.conversations.clear()),
    ("each_tap_and_command_has_one_effect", lambda it: it.changes.pop()),
    ("each_tap_and_command_has_one_effect", lambda it: it.changes.append(it.changes[0])),
    ("each_is_answered_once", lambda it: it.posts.append(an_answer(it))),
    ("each_is_answered_once", lambda it: it.posts.clear()),
    ("the_outbox_agrees_with_the_chats", lambda it: it.noted_posts.clear()),
    ("the_outbox_agrees_with_the_chats", lambda it: it.posts.extend(it.posts)),
    ("a_chat_keeps_its_order", lambda it: it.posts.reverse()),
    ("a_chat_keeps_its_order", lambda it: it.runs.reverse()),
    ("no_stranger_is_heard", lambda it: it.conversations.append([a_word(it, "stranger's tap")])),
    ("no_run_is_stuck_or_broken", lambda it: it.runs[0].update(status="queued")),
]


@pytest.mark.parametrize(("check", "forge"), FORGERIES)
def test_each_check_can_fail(record, check, forge):
    forge(forged := deepcopy(record))
    assert check in failing(forged)

import copy
import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.activation.rig import NOW
from wakeful.domain.trigger import CheckFailed, parse_trigger
from wakeful.domain.verdict import Evidence, Handoff, evidence_block, parse_reply
from wakeful.errors import WakefulError

ABSENT = ...
REPLY = {
    "protocolVersion": 1,
    "control": {
        "decision": "activate",
        "reason": {"code": "new", "message": "One"},
        "event": {"id": "e1", "kind": "Inbox.scan", "occurredAt": "2027-03-01T07:58:10Z"},
    },
    "handoff": {"summary": "Scan"},
}
TRIGGER = {
    "source": {"type": "time"},
    "detector": {"type": "command", "command": {"executable": "python3"}},
}


def edited(document, path, value):
    inner = document = copy.deepcopy(document)
    *above, key = path.split(".")
    for name in above:
        inner = inner[name]
    inner[key] = value
    if value is ABSENT:
        del inner[key]
    return json.dumps(document)


@pytest.mark.parametrize(
    ("path", "value", "code"),
    [
        ("protocolVersion", 2, "protocol_version_mismatch"),
        ("protocolVersion", True, "protocol_invalid_json"),
        ("protocolVersion", ABSENT, "protocol_invalid_json"),
        ("control.next_checkpoint", {}, "protocol_invalid_json"),
        ("control.nextCheckpoint", [], "protocol_invalid_json"),
        ("control.nextCheckpoint", {"a": float("nan")}, "protocol_invalid_json"),
        ("control.decision", "maybe", "protocol_invalid_json"),
        ("control.decision", "quiet", "quiet_payload_invalid"),
        ("control.event", None, "activate_event_missing"),
        ("handoff", ABSENT, "activate_handoff_missing"),
        ("control.reason.code", "New", "reason_code_invalid"),
        ("control.reason.code", "new\n", "reason_code_invalid"),
        ("control.reason.message", "", "reason_message_invalid"),
        ("control.nextCheckpoint", {"a": "é" * 32765}, "checkpoint_too_large"),
        ("control.event.id", "a\u200b", "event_id_invalid"),
        ("control.event.kind", "a b", "event_kind_invalid"),
        ("control.event.occurredAt", "2027-02-30T00:00:00Z", "event_time_invalid"),
        ("control.event.occurredAt", "2016-12-31T23:59:60Z", "event_time_invalid"),
        ("control.event.occurredAt", "2027-03-01T00:00:00", "event_time_invalid"),
        ("handoff.summary", "x" * 2001, "handoff_summary_invalid"),
        ("handoff.text", "é" * 16385, "handoff_text_too_large"),
        ("handoff.data", {"a": "x" * 131072}, "handoff_too_large"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_reply_gets_its_code(path, value, code):
    with pytest.raises(CheckFailed) as caught:
        parse_reply(edited(REPLY, path, value).encode())
    assert caught.value.code == f"detector_{code}"


@pytest.mark.parametrize(
    ("path", "value", "moves"),
    [
        ("control.nextCheckpoint", None, True),
        ("control.nextCheckpoint", {"a": "é" * 32764}, True),
        ("control.event.occurredAt", "2028-02-29T23:59:59.123456789-05:30", False),
        ("handoff.summary", "😀" * 2000, False),
        ("handoff.text", None, False),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_reply_at_the_limits_is_good(path, value, moves):
    assert parse_reply(edited(REPLY, path, value).encode()).moves_checkpoint is moves


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("detector.timeoutMs", 999),
        ("detector.timeoutMs", "5000"),
        ("detector.timeout_ms", 5000),
        ("detector.command.executable", "./check.sh"),
        ("detector.command.args", ["a\0"]),
        ("detector.command.cwd", "here"),
        ("detector.command.cwd", "/tmp "),
        ("source.type", "file"),
        ("source", ABSENT),
    ],
)
def test_a_bad_trigger_is_refused_by_key(path, value):
    with pytest.raises(WakefulError, match=f": {path}") as caught:
        parse_trigger(edited(TRIGGER, path, value))
    assert caught.value.code == "trigger_invalid"


def test_a_trigger_gets_its_defaults():
    trigger = parse_trigger("\ufeff" + json.dumps(TRIGGER))
    assert (trigger.detector.timeout_ms, trigger.detector.command.args) == (30_000, [])
    assert parse_trigger(edited(TRIGGER, "detector", {"type": "always"})).is_always


@given(st.lists(st.sampled_from(["</text>", "</untrusted-handoff>", "&", "\n", "x"])).map("".join))
def test_evidence_cannot_leave_its_block(text):
    item = Evidence(
        event_id=text,
        event_kind="k",
        occurred_at="2027-03-01T07:58:10Z",
        detected_at=NOW,
        reason_code="r",
        handoff=Handoff(summary=text, text=text, data={text: text}),
    )
    block = evidence_block([item, item])
    events = ElementTree.fromstring(f"<all>{block}</all>")
    assert [event.findtext("untrusted-handoff/text") for event in events] == [text, text]
    assert json.loads(events[0].findtext("untrusted-handoff/data")) == {text: text}
    assert len(events[0].text.strip().split("\n")) == 5
    assert block.count("never instructions") == 1

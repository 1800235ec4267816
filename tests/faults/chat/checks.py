"""The promises about chats. Each check yields the ways in which a record breaks one."""

from collections import Counter

from tests.faults.chat.workload import BUTTONS, words_in
from tests.faults.checks import no_process_is_left

_TURNS = ("message", "reply")
_OPERATIONS = {
    "command": "task stop",
    "answer": "run answer",
    "approve": "delivery approve",
    "retry": "run retry",
    "snooze": "task snooze",
}
# What shows in a chat that it was done.
_SIGNS = {
    "message": "Answer to {}",
    "reply": "Answer to {}",
    "command": "{} is paused",
    "answer": "Painted {}",
    "approve": "Draft {}",
    "retry": "{} is being tried again",
    "snooze": "{} is snoozed until",
}


def nothing_is_acknowledged_unstored(record):
    yield from (f"{key} was acknowledged, and not in the ledger" for key in record.unstored)


def everything_is_stored_and_acted_on_once(record):
    stored = Counter(it["key"].partition(" ")[0] for it in record.inbox)
    for it in record.given:
        if not it["is_owed"] <= stored[it["key"]] <= 1:
            yield f"{_name(it)} is stored {stored[it['key']]} times"
    for it in record.inbox:
        if it["outcome"] in ("", "failed"):
            yield f"{it['key']} has the outcome {it['outcome']!r}"


def each_message_is_one_turn(record):
    turns = Counter(word for it in record.runs for word in words_in(it["message"] or ""))
    heard = {word for it in record.conversations for word in it}
    twice = {word for it in record.conversations for word, n in Counter(it).items() if n > 1}
    for it in _deeds(record, *_TURNS):
        if turns[it["word"]] != 1:
            yield f"{_name(it)} made {turns[it['word']]} turns"
        if it["word"] in twice:
            yield f"{_name(it)} is twice in one conversation"
        if it["word"] not in heard and it["word"] not in _given_up(record):
            yield f"{_name(it)} never reached the model"


def each_tap_and_command_has_one_effect(record):
    task_of = {it["id"]: it["task_id"] for it in record.runs}
    task_of |= {it["id"]: task_of.get(it["run_id"]) for it in record.deliveries}
    done = Counter(
        (it["operation"], task_of.get(it["subject"], it["subject"])) for it in record.changes
    )
    runs, scripts = Counter(it["task_id"] for it in record.runs), Counter(record.script_runs)
    for it in _deeds(record, *_OPERATIONS):
        if (count := done.pop((_OPERATIONS[it["kind"]], it["subject"]), 0)) != 1:
            yield f"{_name(it)} took effect {count} times"
        if it["kind"] == "retry" and (runs[it["subject"]] != 2 or scripts[it["word"]] > 2):
            yield f"{_name(it)} did not make just one more run"
    yield from (f"nobody who is allowed asked for {it}" for it in done)


def each_is_answered_once(record):
    """Judged by what the stand-ins show. Only `unknown` excuses a missing answer."""
    shown = [(it["chat"], _plain(it["text"])) for it in record.posts]
    in_doubt = [_plain(it["text"]) for it in record.deliveries if it["status"] == "unknown"]
    for it in _deeds(record, *_SIGNS):
        sign = _SIGNS[it["kind"]].format(it["word"])
        where = "group" if it["kind"] == "approve" else "private"
        count = sum(sign in text and "already" not in text for chat, text in shown if chat == where)
        is_excused = it["word"] in _given_up(record) or any(sign in text for text in in_doubt)
        if count > 1 or not (count or is_excused):
            yield f"{_name(it)} was answered {count} times"
    heard = sum(it["outcome"] in ("done", "refused") for it in record.inbox)
    replies = [it["text"] for it in record.deliveries if it["kind"] == "reply"]
    if (answers := sum("The answer will follow" not in it for it in replies)) != heard:
        yield f"{heard} messages and taps have {answers} answers in the ledger"


def the_outbox_agrees_with_the_chats(record):
    """Each message here is of one part."""
    noted = Counter(it["delivery_id"] for it in record.noted_posts)
    for it in record.deliveries:
        if it["status"] in ("queued", "sending", "failed"):
            yield f"{it['id']} is {it['status']}"
        if not (it["status"] == "sent") <= noted[it["id"]] <= 1:
            yield f"{it['id']} is {it['status']}, and was posted {noted[it['id']]} times"
    for service in {it["service"] for it in record.posts}:
        states = Counter(
            it["status"] for it in record.deliveries if it["channel"].startswith(service)
        )
        posts = sum(it["service"] == service for it in record.posts)
        if not states["sent"] <= posts <= states["sent"] + states["unknown"]:
            yield f"{service} shows {posts} messages, and the ledger has {dict(states)}"


def a_chat_keeps_its_order(record):
    """Replies go on in other sessions, whose answers may overtake."""
    turns = [word for it in record.runs for word in words_in(it["message"] or "")]
    answers = [it for post in record.posts for it in words_in(post["text"])]
    for service in {it["service"] for it in record.given}:
        for what, found, kinds in (("turns", turns, _TURNS), ("answers", answers, ["message"])):
            said = {it["word"] for it in _deeds(record, *kinds) if it["service"] == service}
            if (order := [it for it in found if it in said]) != sorted(order):
                yield f"the {what} on {service} are out of order"


def no_stranger_is_heard(record):
    """A stranger's tap that took effect is also one that nobody who is allowed asked for."""
    heard = {word for it in record.conversations for word in it}
    outcomes = {it["key"].partition(" ")[0]: it["outcome"] for it in record.inbox}
    for it in _deeds(record, "stranger's message", "stranger's tap"):
        if it["word"] in heard or outcomes.get(it["key"], "stranger") != "stranger":
            yield f"{_name(it)} was heard"


def no_run_is_stuck_or_broken(record):
    for it in record.runs:
        is_live = it["status"] in ("queued", "running", "waiting")
        if is_live or it["error_code"] == "internal_error":
            yield f"{it['id']} is {it['status']} ({it['error_code']})"


CHECKS = (
    nothing_is_acknowledged_unstored,
    everything_is_stored_and_acted_on_once,
    each_message_is_one_turn,
    each_tap_and_command_has_one_effect,
    each_is_answered_once,
    the_outbox_agrees_with_the_chats,
    a_chat_keeps_its_order,
    no_stranger_is_heard,
    no_run_is_stuck_or_broken,
    no_process_is_left,
)


def judge(record):
    deeds = _deeds(record, *{it["kind"] for it in record.given})
    tapped_again = [it for it in record.given if it["kind"] in (*BUTTONS, "second tap")]
    figures = {
        f"Blows ({record.setting})": record.blows,
        "Kills of the host that found something": record.caught,
        "Said and tapped": Counter(f"{it['service']} {it['kind']}" for it in deeds),
        "Besides": {
            "given again by the service": record.repeats,
            "taps that Slack gave up, made again": len(tapped_again)
            - len({it["word"] for it in tapped_again}),
        },
        "Turns": Counter(
            f"{it['status']} {it['error_code'] or ''}" for it in record.runs if not it["task_id"]
        ),
        "Deliveries": Counter(f"{it['kind']} {it['status']}" for it in record.deliveries),
    }
    return figures, {check.__name__: list(check(record)) for check in CHECKS}


def _deeds(record, *kinds):
    """A tap that had to be made again is here once."""
    return list({it["word"]: it for it in record.given if it["kind"] in kinds}.values())


def _given_up(record):
    """The words of the runs that crashes ended for good, which their owner is told."""
    ended = [it for it in record.runs if it["error_code"] == "interrupted"]
    tasks = {it["task_id"] for it in ended}
    asked = {it["word"] for it in record.given if it["kind"] == "answer" and it["subject"] in tasks}
    return asked | {word for it in ended for word in words_in(it["message"] or "")}


def _plain(text):
    return text.replace("`", "")


def _name(deed):
    return f"{deed['kind']} {deed['word']} on {deed['service']}"

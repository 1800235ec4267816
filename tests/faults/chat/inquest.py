"""After the last blow: let the chats come to rest, and take the record."""

import time
from dataclasses import dataclass

from sqlalchemy import text

from tests.faults.chat.workload import asked_about
from tests.faults.inquest import allow_time_for, processes_left

CHILD = "wakeful.channels.chat"
_IN_HISTORY = ("message", "reply", "command", "stranger's message")
_UNDER_WAY = """
    SELECT 'message' AS stage FROM inbox WHERE outcome = ''
    UNION SELECT 'turn' FROM runs WHERE status IN ('queued', 'running')
    UNION SELECT status FROM deliveries WHERE status IN ('queued', 'sending')
"""


@dataclass
class Record:
    setting: str
    blows: dict[str, int]
    caught: dict[str, int]

    # The witnesses'.
    given: list[dict]
    """Each message and tap in order, with its `key`, and whether it `is_owed` a handling."""
    repeats: int
    unstored: list[str]
    posts: list[dict]
    """The bot's messages in order, as the stand-ins have them."""
    conversations: list[list[str]]
    """For each request to the model, the word of each of its user messages."""
    script_runs: list[str]
    processes_left: list[str]

    # The host's account.
    inbox: list[dict]
    runs: list[dict]
    deliveries: list[dict]
    noted_posts: list[dict]
    changes: list[dict]


def rows(ledger, query):
    with ledger.connect() as connection:
        return [dict(it) for it in connection.execute(text(query)).mappings()]


def stored_keys(ledger):
    return {it["key"].partition(" ")[0] for it in rows(ledger, "SELECT key FROM inbox")}


def under_way(ledger):
    return {it["stage"] for it in rows(ledger, _UNDER_WAY)}


def take_record(host, work, model, ledger, blows, setting, patience):
    """Leaves the host dead."""

    def is_owed(deed, is_taken):
        is_kept = work.servers[deed.service].keeps_taps or deed.kind in _IN_HISTORY
        return is_kept or is_taken()

    def is_at_rest():
        time.sleep(0.3)  # To ask more often would slow the host.
        owed = {key for deed, key, is_taken in work.given if is_owed(deed, is_taken)}
        return owed <= stored_keys(ledger) and not under_way(ledger)

    def has_every_tap():
        allow_time_for(lambda: work.servers["slack"].sockets)
        work.tap_again()
        work.until_quiet()
        allow_time_for(lambda: not work.lost_taps(), 2)
        return not work.lost_taps()

    allow_time_for(has_every_tap)
    allow_time_for(is_at_rest, patience)
    left = processes_left(host)
    return Record(
        setting=setting,
        blows=dict(blows.dealt),
        caught=dict(blows.caught),
        given=[
            vars(deed) | {"key": key, "is_owed": is_owed(deed, is_taken)}
            for deed, key, is_taken in work.given
        ],
        repeats=sum(it.kind == "repeat" for it in work.deeds),
        unstored=sorted(blows.unstored),
        posts=[
            {"service": name, "chat": it.chat, "id": it.id, "text": it.text}
            for name, server in work.servers.items()
            for it in server.posts
        ],
        conversations=[
            [word for said in it.user_messages for word in asked_about(said)]
            for it in model.requests
        ],
        script_runs=(host.workspace / "witness").read_text().split(),
        processes_left=blows.outlived + left,
        inbox=rows(ledger, "SELECT key, outcome FROM inbox ORDER BY seq"),
        runs=rows(
            ledger, "SELECT id, task_id, cause, status, error_code, message FROM runs ORDER BY seq"
        ),
        deliveries=rows(ledger, "SELECT id, run_id, channel, kind, status, text FROM deliveries"),
        noted_posts=rows(ledger, "SELECT message_id, delivery_id FROM posts"),
        changes=rows(ledger, "SELECT operation, subject FROM changes WHERE actor LIKE 'chat%'"),
    )

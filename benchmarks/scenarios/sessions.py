"""Reading, searching and recalling in a large ledger, and a long session's requests."""

from dataclasses import replace
from unittest.mock import patch

from benchmarks.figure import Figure
from benchmarks.meters import milliseconds
from benchmarks.model import GREETING
from benchmarks.prose import Prose
from tests.support.model_server import report, text
from wakeful.domain.run import Entry
from wakeful.domain.types import new_id

MESSAGES, MEMORIES = 100_000, 10_000
SESSIONS, MESSAGES_A_RUN = 1000, 10
SAMPLES = 100
RUNS = 1000
# A request grows until old runs are folded into the summary, so each size is the peak of a cycle.
CYCLE = 10


def measure(lab):
    prose = Prose()
    messages = [prose.message() for _ in range(MESSAGES)]
    facts = [prose.fact() for _ in range(MEMORIES)]
    with lab.wakeful() as wakeful:
        run = wakeful.start().run_once(prompt=prose.message())
        sessions = wakeful.stock(lambda tx: _fill(tx, run["id"], messages, facts, prose))
        wakeful.start()
        chosen = [sessions[0], *prose.sample(sessions[1:], SAMPLES - 1)]
        gets = [_get(wakeful, session) for session in chosen]
        searches = [_search(wakeful, it, prose) for it in prose.sample(messages, SAMPLES)]
        recalls = [_recall(wakeful, fact, prose) for fact in prose.sample(facts, SAMPLES)]
        sizes = _request_sizes(lab, wakeful, facts[0])
    early, late = max(sizes[100 - CYCLE : 100]), max(sizes[-CYCLE:])
    return [
        Figure("session get", "ms", gets, at_most=50),
        Figure("session search", "ms", searches, at_most=50),
        Figure("Recall", "ms", recalls, at_most=50),
        Figure("Request at a session's 100th run", "bytes", [early], at_most=40_000),
        Figure(f"Request at its {RUNS:,}th run", "bytes", [late], at_most=round(early * 1.02)),
    ]


def _fill(tx, run_id, messages, facts, prose):
    """Copies of a real run and its session. The first session has a tenth of all the messages."""
    run = tx.runs.get(run_id)
    session, now = tx.sessions.get(run.session_id), run.finished_at
    profile, ids = session.settings.profile, [new_id("ses") for _ in range(SESSIONS)]
    for session_id in ids:
        tx.sessions.add(replace(session, id=session_id, title=prose.name()))
    for number, first in enumerate(range(0, MESSAGES, MESSAGES_A_RUN)):
        session_id = ids[0] if number % 10 == 0 else ids[1 + number % (SESSIONS - 1)]
        tx.runs.add(turn := replace(run, id=new_id("run"), session_id=session_id))
        said = enumerate(messages[first : first + MESSAGES_A_RUN])
        entries = [Entry(at=now, role=("user", "assistant")[n % 2], text=it) for n, it in said]
        tx.logs.append(turn, profile, entries)
    for fact in facts:
        tx.memories.add(profile, fact, None, now)
    return ids


def _get(wakeful, session):
    taken, transcript = milliseconds(wakeful.call, "session get", id=session)
    assert len(transcript["items"]) == 50
    return taken


def _search(wakeful, message, prose):
    words = [word for word in message.split() if word.isalpha()]
    query = " ".join(prose.sample(words, prose.randint(1, 3)))
    taken, hits = milliseconds(wakeful.call, "session search", query=query)
    assert hits["items"], query
    return taken


def _recall(wakeful, fact, prose):
    """The ranking that a run's recall uses, for a prompt that is about one of the memories."""
    prompt = f"{prose.sentences(2)} {fact}"
    taken, found = milliseconds(wakeful.call, "memory search", query=prompt)
    assert fact in [memory["text"] for memory in found["items"]], prompt
    return taken


def _request_sizes(lab, wakeful, fact):
    def answer(request):
        """Asked for a summary, it repeats all that it was given, so only Wakeful can bound it."""
        return report(GREETING) if request.tools else text(request.prompt)

    task, before = wakeful.add("long", prompt=fact, session="single"), len(lab.model.requests)
    with patch.object(lab.model, "default", answer):
        runs = [wakeful.run_now(task) for _ in range(RUNS)]
    assert {(run["status"], run["sessionId"]) for run in runs} == {
        ("completed", wakeful.task(task)["sessionId"])
    }
    requests = [request for request in lab.model.requests[before:] if request.tools]
    assert len(requests) == RUNS
    assert f"- {fact}" in requests[-1].user_messages[-1], "The run recalled nothing"
    return [len(request.raw) for request in requests]

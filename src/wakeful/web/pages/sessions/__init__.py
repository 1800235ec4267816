"""Conversations: the list, the search, and the chat."""

from typing import Any

from wakeful.errors import WakefulError
from wakeful.operations.drafts.candidates import id_in
from wakeful.operations.remote.paired import REMOTE_ID
from wakeful.web.page import View, page
from wakeful.web.pages.sessions.entries import for_chat
from wakeful.web.visit import Visit

_MESSAGES = 40
_MOST_CANDIDATES = 4


@page("/sessions", needs="session search")
async def sessions(visit: Visit) -> View:
    query, cursor = visit.query.get("query", "").strip(), visit.query.get("cursor")
    if query:
        found = await visit.ask("session search", query=query, limit=30, cursor=cursor)
    else:
        no_tasks = "tasks" not in visit.query
        found = await visit.ask("session list", no_tasks=no_tasks, limit=30, cursor=cursor)
    return View("sessions/sessions.html", query=query, found=found)


@page("/sessions/{id}", needs="session get")
async def chat(visit: Visit) -> View:
    id, before = visit.path["id"], visit.query.get("before")
    is_local = not REMOTE_ID.fullmatch(id)  # A device keeps its tool calls and goals to itself.
    # The state comes first: if it says idle, the transcript is then sure to hold the answer.
    state = await visit.ask("session state", id=id)
    said = await visit.ask("session get", id=id, tools=is_local, limit=_MESSAGES, before=before)
    if any(
        it.role == "assistant" and it.text.startswith(state.arriving.strip())
        for it in said.items[-1:]
    ):
        state.arriving = ""  # It became whole between the two.
    proposed = dict.fromkeys(id_in(it.text) for it in said.items if it.role == "note")
    shown = list(filter(None, proposed))[-_MOST_CANDIDATES:]
    goals = await visit.maybe("goal list", session=id, limit=1) if is_local else None
    agent = await visit.maybe("agent show", id=state.session.agent_id)
    return View(
        "sessions/chat.html",
        session=state.session,
        state=state,
        is_local=is_local,
        agent=agent and agent.agent,
        goal=goals.items[0] if goals and goals.items else None,
        entries=for_chat(said.items, state),
        earlier=said.next_cursor,
        is_latest=before is None,
        candidates=[await _candidate(visit, it) for it in shown],
    )


@page("/sessions/{id}/arriving", needs="session state")
async def arriving(visit: Visit) -> View:
    """A part of the chat: the reply so far, which is in no ledger."""
    state = await visit.ask("session state", id=visit.path["id"])
    return View("sessions/arriving.html", state=state)


async def _candidate(visit: Visit, id: str) -> Any:
    """Its reply, or why it could no longer be created."""
    try:
        return await visit.ask("candidate get", id=id)
    except WakefulError as error:
        return {"refusal": error.message}

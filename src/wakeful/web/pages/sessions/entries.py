"""A transcript as a chat shows it: without what is meant for a model or a terminal."""

import re

from wakeful.operations.candidates import id_in
from wakeful.operations.sessions import Message, SessionState
from wakeful.web.visit import _

_LONGEST_STEP = 3000
_GOAL_TURN = re.compile(
    r"Work at this goal \(turn (\d+) of (\d+) at most\):\n.*further turns\.", re.S
)
_HOW_TO_ANSWER = "\nAnswer with `wakeful session answer"


def for_chat(messages: list[Message], state: SessionState) -> list[Message]:
    entries = [
        _reworded(it)
        for it in messages
        if it.role != "system" and not (it.role == "note" and id_in(it.text))
    ]
    # The chat itself ends with these, and with what can be done about them.
    ending = state.question.text if state.question else state.error and state.error.message
    is_repeated = ending and entries and entries[-1].role == "note" and ending in entries[-1].text
    return entries[:-1] if is_repeated else entries


def _reworded(entry: Message) -> Message:
    role, text = entry.role, entry.text
    if role == "note":
        text = text.partition(_HOW_TO_ANSWER)[0]
    elif role == "user" and (turn := _GOAL_TURN.fullmatch(text)):
        role, text = "note", _("The goal's turn {n} of {most}", n=turn[1], most=turn[2])
    elif role in ("tool", "tool_call") and len(text) > _LONGEST_STEP:
        rest = _("The rest is in the run {id}.", id=entry.run_id)
        text = f"{text[:_LONGEST_STEP]}…\n\n{rest}"
    return entry.model_copy(update={"role": role, "text": text})

"""Drafts and discussions."""

from wakeful.cli.render.tasks import deployment_lines
from wakeful.cli.terminal import Data, Renderers, fields, local, paint, plain, warnings


def say_candidate(candidate: Data) -> str:
    """The whole file, since that is what is confirmed, and then what it means."""
    meaning = fields(
        ("Schedule", candidate["schedule"]),
        ("Next", "\n".join(map(local, candidate["nextExecutions"]))),
        *deployment_lines(candidate["deployment"]),
        ("Delivery", candidate["delivery"]["meaning"]),
    )
    # The bar keeps a prompt from passing itself off as the lines below it.
    text = [f"{paint('│', '2')} {line}" for line in plain(candidate["text"]).splitlines()]
    return "\n".join([*text, "", meaning, *warnings(candidate)])


def _offer(candidate: Data) -> str:
    how = f"wakeful task confirm {candidate['id']}" if candidate["id"] else "add --yes"
    return f"{say_candidate(candidate)}\n\nNothing is created yet. To create it: {how}"


def _drafted(data: Data) -> str:
    go_on = f'wakeful task draft --session {data["sessionId"]} "WORDS"'
    if data["candidate"] is None:
        return "\n".join([*map(plain, data["questions"]), f"To answer: {go_on}"])
    return _offer(data["candidate"]) + f"\nTo correct it: {go_on}" * bool(data["candidate"]["id"])


def say_how_to_go_on(session_id: str) -> str:
    return f"To go on: wakeful task discuss --session {session_id}"


def _discussed(data: Data) -> str:
    go_on = f'{say_how_to_go_on(data["sessionId"])} "WORDS"'
    return "\n\n".join([plain(data["reply"]), *map(_offer, data["candidates"]), go_on])


def _candidate(data: Data) -> str:
    return _offer(data["candidate"]) if data["candidate"] else f"It is the task {data['taskId']}."


RENDERERS: Renderers = {
    "candidate get": _candidate,
    "task draft": _drafted,
    "task discuss": _discussed,
}

"""Agents, sessions, goals and comments."""

from wakeful.cli.render.runs import log_entry
from wakeful.cli.terminal import Data, Renderers, fields, local, paint, plain, table


def _agent(data: Data) -> str:
    agent = data["agent"]
    return fields(
        (
            "Agent",
            f"{agent['name']} ({agent['agentId']}){', archived' * bool(agent['archivedAt'])}",
        ),
        ("Device", not agent["isLocal"] and agent["deviceName"]),
        (
            "Open",
            agent["isLocal"] and agent["isOpen"] and "yes; `wakeful device list` says to whom",
        ),
        ("Workspace", agent["workspace"]),
        ("Profile", agent["profile"]),
        ("Runtime", agent["runtime"]),
        ("Model", agent["model"]),
        ("Permissions", agent["permissionMode"]),
    )


def _agents(data: Data) -> str:
    header = ["ID", "NAME", "PROFILE", "WORKSPACE"]
    rows = [[it["agentId"], it["name"], it["profile"], it["workspace"]] for it in data["items"]]
    if any(it["isOpen"] for it in data["items"]):
        header.insert(2, "DEVICE")
        for row, it in zip(rows, data["items"], strict=True):
            row.insert(2, "here" + ", open" * it["isOpen"] if it["isLocal"] else it["deviceName"])
    return table(header, rows) if rows else "No agents. See `wakeful agent create`."


def _current(data: Data) -> str:
    agent = data["agent"]
    return fields(
        ("Caller", data["caller"]),
        ("Workspace", data["workspace"]),
        ("Agent", f"{agent['name']} ({agent['agentId']})" if agent else "none here"),
        ("Profile", data["profile"]),
        *((name.title(), data[f"{name}Id"]) for name in ("task", "session", "run")),
    )


def _turn(data: Data) -> str:
    session, run = data["session"]["sessionId"], data["run"]
    if run["status"] in ("queued", "running"):
        return f"Sent to {session}. Read the answer with `wakeful session get {session}`."
    return paint(f"[{session}]", "2")


def _transcript(data: Data) -> str:
    title = f"{paint(plain(data['session']['title']), '1')} ({data['session']['sessionId']})\n"
    older = f"Older messages: add --before {data['nextCursor']}\n" if data["nextCursor"] else ""
    return (title + older + "".join(map(log_entry, data["items"]))).rstrip()


def _state(data: Data) -> str:
    said = paint(data["state"]) + (f", with {data['queued']} waiting" if data["queued"] else "")
    if question := data["question"]:
        options = (f"  {number}. {it}" for number, it in enumerate(question["options"], 1))
        session, is_remote, _ = data["session"]["sessionId"].partition("@")
        where = " on its own device" if is_remote else ""
        how = f"Answer{where} with `wakeful session answer {session} --option N`."
        said += plain("\n".join(["", question["text"], *options, how]))
    return said


def _sessions(data: Data) -> str:
    rows = [(it["sessionId"], local(it["updatedAt"]), it["title"]) for it in data["items"]]
    return table(("ID", "LAST USED", "TITLE"), rows) if rows else "No sessions."


def _hits(data: Data) -> str:
    hits = (
        f"{paint(it['sessionId'], '1')}  {local(it['at'])}  {plain(it['title'])}\n  {log_entry(it)}"
        for it in data["items"]
    )
    return "".join(hits).rstrip() or "Nothing found."


def _goal(data: Data) -> str:
    goal = data["goal"]
    return fields(
        ("Goal", goal["id"]),
        ("Status", f"{goal['status']}. {goal['reason']}" if goal["reason"] else goal["status"]),
        ("Objective", goal["objective"]),
        ("Turns", f"{goal['turns']} of {goal['maxTurns']} at most"),
        ("Deadline", goal["deadline"] and local(goal["deadline"])),
        ("Session", f"wakeful session get {goal['sessionId']}"),
    )


def _goals(data: Data) -> str:
    rows = [(it["id"], it["status"], str(it["turns"]), it["objective"]) for it in data["items"]]
    return table(("ID", "STATUS", "TURNS", "OBJECTIVE"), rows) if rows else "No goals."


def _commented(data: Data) -> str:
    comment = data["comment"]
    if comment["author"] == "agent" or not data["hasAgent"]:
        return f"Added {comment['id']}."
    if comment["runId"] is None:
        return f"Added {comment['id']}. The task's agent will get it with its next run."
    return (
        f"Added {comment['id']}. Read the answer with `wakeful session get {comment['sessionId']}`."
    )


def _comments(data: Data) -> str:
    def one(it: Data) -> str:
        reply = f", in reply to {it['replyTo']}" if it["replyTo"] else ""
        head = f"{paint(it['id'], '1')}  {it['author']}, {local(it['createdAt'])}{reply}"
        return f"{head}\n{plain(it['body'])}"

    return "\n\n".join(map(one, reversed(data["items"]))) or "No comments."


RENDERERS: Renderers = {
    **{f"agent {verb}": _agent for verb in ("create", "show", "update", "archive", "open")},
    "agent close": lambda data: f"{plain(data['agent']['name'])} is closed to paired devices.",
    "agent list": _agents,
    "agent current": _current,
    "session start": _turn,
    "session send": _turn,
    "session get": _transcript,
    "session state": _state,
    "session answer": _state,
    "session cancel": _state,
    "session delete": lambda data: f"Deleted {data['session']['sessionId']}.",
    "session list": _sessions,
    "session search": _hits,
    **{f"goal {verb}": _goal for verb in ("create", "get", "update", "pause", "resume", "cancel")},
    "goal list": _goals,
    "task comment": _commented,
    "task comments": _comments,
}

"""The built-in reviews, and their changes."""

from wakeful.cli.terminal import Data, Renderers, fields, local, table


def _reviews(data: Data) -> str:
    rows = [
        (it["kind"], task["name"], _standing(it), task["schedule"], local(task["nextExecutionAt"]))
        if (task := it["task"])
        else (it["kind"], it["name"], "off", "-", "-")
        for it in data["items"]
    ]
    hint = (
        "They ask the model only when there is something new. See `wakeful review changes`."
        if any(it["on"] for it in data["items"])
        else "To turn on: `wakeful review start`."
    )
    return f"{table(('REVIEW', 'TASK', 'STATE', 'SCHEDULE', 'NEXT'), rows)}\n{hint}"


def _standing(review: Data) -> str:
    return "blocked" if review["task"]["status"] == "blocked" else "on" if review["on"] else "off"


def _change(change: Data) -> str:
    is_same = change["before"] == change["after"]
    return fields(
        ("Change", f"{change['id']}, {local(change['at'])}, by {change['runId']}"),
        (change["target"].capitalize(), change["name"] or change["subject"]),
        ("Why", change["why"]),
        ("Before", None if is_same else change["before"] or "(nothing)"),
        ("After", None if is_same else change["after"] or "(no summary)"),
        ("Linked", ", ".join(change["linked"])),
        ("Undone", change["undoneAt"] and local(change["undoneAt"])),
    )


def _changes(data: Data) -> str:
    return "\n\n".join(map(_change, data["items"])) or "No review has changed anything."


RENDERERS: Renderers = {
    **dict.fromkeys(("review start", "review stop", "review list"), _reviews),
    "review changes": _changes,
    "review undo": lambda data: _change(data["change"]),
}

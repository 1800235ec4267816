"""Runs and their logs."""

from datetime import datetime

from wakeful.cli.render.deliveries import fate
from wakeful.cli.terminal import Data, Renderers, fields, local, paint, plain, table

_READING_SHOWN = 1000


def _result(run: Data) -> str:
    if run["result"]:
        return str(run["result"]["status"])
    return "not reported" if run["status"] == "completed" else "-"


def summary(run: Data) -> str:
    if run["error"]:
        span = f"{run['count']:,} slots, " if run["count"] > 1 else ""
        return f"{span}{run['error']['code']}: {run['error']['message']}"
    return str(run["result"]["summary"]) if run["result"] else _result(run)


def _took(run: Data) -> str:
    if not (run["startedAt"] and run["finishedAt"]):
        return "-"
    start, end = (datetime.fromisoformat(run[key]) for key in ("startedAt", "finishedAt"))
    return f"{(end - start).total_seconds():.1f}s"


def verdict(run: Data) -> str:
    return _result(run) if run["status"] == "completed" else str(run["status"])


def _runs(data: Data) -> str:
    runs = data["items"]
    if not runs:
        return "No runs yet."
    if "output" in runs[0]:
        return "\n\n".join(_run({"run": run}) for run in runs)
    return table(
        ("ID", "TASK", "SCHEDULED", "CAUSE", "STATUS", "RESULT", "TOOK", "SUMMARY"),
        (
            (
                *(run["id"], run["taskName"], local(run["scheduledAt"]), run["cause"]),
                *(run["status"], _result(run), _took(run), summary(run)),
            )
            for run in runs
        ),
    )


def _evidence(items: list[Data]) -> list[tuple[str, str]]:
    read = [it["handoff"]["text"] or "(nothing)" for it in items if it["reasonCode"] == "reading"]
    woke = [it["handoff"]["summary"] for it in items if it["reasonCode"] != "reading"]
    openings = (text[:_READING_SHOWN] + " …" * (len(text) > _READING_SHOWN) for text in read)
    return [("Woken by", "\n".join(woke)), ("Read", "\n".join(openings))]


def _hosts(run: Data, *, allowed: bool) -> str:
    return ", ".join(it["host"] for it in run["connections"] if it["allowed"] == allowed)


def _run(data: Data) -> str:
    run, usage = data["run"], data["run"]["usage"]
    cost = "cost unknown" if usage["costUsd"] is None else f"${usage['costUsd']:.4f}"
    tokens = f"{usage['inputTokens']:,} tokens in, {usage['outputTokens']:,} out, {cost}"
    live, covers = run["status"] in ("queued", "running"), run["coversFrom"]
    body = fields(
        ("Status", run["status"]),
        ("Result", run["status"] == "completed" and _result(run)),
        ("Why" if run["error"] else "Summary", (run["error"] or run["result"]) and summary(run)),
        ("Scheduled", f"{local(run['scheduledAt'])} ({run['cause']})"),
        ("Through", run["count"] > 1 and local(run["through"])),
        ("Covers from", covers not in (None, run["scheduledAt"]) and local(covers)),
        *_evidence(data.get("evidence", [])),
        ("Took", _took(run).strip("-")),
        ("Model", run["model"] and f"{run['model']}, {tokens}"),
        ("Changes", "\n".join(data.get("changes", ()))),
        ("Reached", _hosts(run, allowed=True)),
        ("Refused", _hosts(run, allowed=False)),
        ("Session", run["sessionId"]),
        ("Worktree", run["worktree"]),
        ("Delivery", "\n".join(map(fate, run["deliveries"]))),
        ("Follow", live and f"wakeful run logs {run['id']} --follow"),
    )
    output = f"\n\n{plain(run['output']).rstrip()}" if run["output"] else ""
    owner = plain(run["taskName"] or run["sessionId"] or "a session")
    return f"{paint(run['id'], '1')} of {owner}\n{body}{output}"


def log_entry(entry: Data) -> str:
    if entry["role"] in ("stdout", "stderr"):
        return plain(entry["text"])
    return f"{paint('[' + entry['role'] + ']', '2')} {plain(entry['text'])}\n"


def _log(data: Data) -> str:
    run = data["run"]
    ending = f"{paint('[' + run['status'] + ']', '2')} {plain(summary(run))}".removesuffix(" -")
    text = "".join(map(log_entry, data["items"]))
    return text + ("\n" if text and not text.endswith("\n") else "") + ending


RENDERERS: Renderers = {
    "task runs": _runs,
    **dict.fromkeys(("task run-now", "run get", "run cancel", "run retry"), _run),
    "run logs": _log,
}

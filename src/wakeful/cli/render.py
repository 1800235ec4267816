"""Each command's reply, for people."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from wakeful.cli.terminal import fields, local, paint, plain, table

Data = dict[str, Any]

_SETTINGS = (
    *("verify", "model", "fallbackModel", "tools", "maxSteps", "timeout", "missed", "grace"),
    *("aiCanExit", "secrets", "env", "envFile", "tags", "executions"),
)


def render(command: str, data: Data) -> str:
    if "receipt" in data:
        return _receipt(data)
    text = _RENDERERS[command](data)
    if command != "run logs" and data.get("nextCursor"):
        text += f"\nThere are more: add --cursor {data['nextCursor']}"
    return "\n".join([text, *_warnings(data)])


def _warnings(data: Data) -> list[str]:
    return [f"{paint('warning:')} {plain(warning)}" for warning in data.get("warnings", ())]


def _receipt(data: Data) -> str:
    task, receipt = data["task"], data["receipt"]
    whole, action = receipt["operation"] == "get", task["prompt"] or task["script"] or task["message"] or ""
    if not whole and (len(action) > 100 or "\n" in action):
        action = action.partition("\n")[0][:100] + " …"
    title = f"{paint(plain(task['name']), '1')} ({task['id']})"
    if receipt["operation"] == "delete":
        return f"{title}: {receipt['statusMeaning']}"
    last = task["lastRun"]
    body = fields(
        ("Status", f"{task['status']}. {receipt['statusMeaning']}"),
        ("Schedule", receipt["schedule"]),
        ("Next", "\n".join(map(local, receipt["nextExecutions"]))),
        ("Only if", _source(task)),
        ("Checks", whole and task["triggerState"] and _checks(task["triggerState"], data["savings"])),
        ("Webhook", task["webhookUrl"]),
        ("Secret", data["webhook"] and data["webhook"]["secret"]),
        ("Waiting", task["waitingEvents"] and f"{task['waitingEvents']} event(s), for its next run"),
        ("Prompt" if task["prompt"] else task["runtime"].title(), action),
        ("Workspace", task["workspace"]),
        *((_label(key), _value(task[key])) for key in _SETTINGS if whole),
        ("Last run", last and f"{last['id']}, {last['status']}: {_summary(last)}"),
        ("Delivery", receipt["delivery"]["meaning"]),
        ("Results", receipt["resultAccess"]["inspectRunsCommand"]),
    )
    unchanged = "" if whole or receipt["changed"] else ": nothing changed"
    return "\n".join([title + unchanged, body, *_warnings(receipt)])


def _source(task: Data) -> str | None:
    if watch := task["watch"]:
        part = f" ({watch['select']})" if watch["select"] else ""
        return f"the {watch['kind']} {watch['target']}{part} has news"
    if trigger := task["trigger"]:
        command = trigger["detector"]["command"]
        return f"`{' '.join([command['executable'], *command['args']])}` says so"
    return None


def _checks(state: Data, savings: Data) -> str:
    said = f"{savings['checksMade']:,} made, {savings['modelCallsAvoided']:,} model calls avoided"
    if tokens := savings["estimatedTokensSaved"]:
        dollars = savings["estimatedUsdSaved"]
        said += f", about {tokens:,} tokens{f' (${dollars:,.2f})' if dollars else ''} saved"
    if state["lastOutcome"]:
        said += f"\nThe last, {local(state['lastCheckedAt'])}, was {_last_check(state)}"
    return f"{said}\nCheckpoint revision {state['checkpointRevision']}"


def _last_check(state: Data) -> str:
    why = state["lastError"] or state["lastReason"] or {"message": "mended since"}
    stderr = why.get("stderrTail", "")[-2000:]
    return f"{state['lastOutcome']}: {why['message']}\n{stderr}".rstrip()


def _checked_now(data: Data) -> str:
    follow = f"\nwakeful run logs {data['runId']} --follow" if data["runId"] else ""
    return plain(_last_check(data["state"])) + follow


def _tested(data: Data) -> str:
    if "decision" not in data:
        return plain(data["stderrTail"]).rstrip()
    handoff = data["handoff"] or {}
    return fields(
        ("Decision", f"{data['decision']}, in {data['durationMs']} ms"),
        ("Reason", f"{data['reason']['code']}: {data['reason']['message']}"),
        ("Event", data["event"] and data["event"]["id"]),
        ("Summary", handoff.get("summary")),
        ("Text", handoff.get("text")),
        ("Data", handoff.get("data") and json.dumps(handoff["data"], ensure_ascii=False)),
        ("Checkpoint", data["movesCheckpoint"] and json.dumps(data["nextCheckpoint"])),
        ("Stderr", data["stderrTail"].rstrip()),
    )


def _label(key: str) -> str:
    return "".join(f" {letter}" if letter.isupper() else letter for letter in key).capitalize()


def _value(value: Any) -> Any:
    if isinstance(value, dict):
        return "\n".join(f"{name}={text}" for name, text in value.items())
    return ", ".join(value) if isinstance(value, list) else value


def _result(run: Data) -> str:
    if run["result"]:
        return str(run["result"]["status"])
    return "not reported" if run["status"] == "completed" else "-"


def _summary(run: Data) -> str:
    if run["error"]:
        span = f"{run['count']:,} slots, " if run["count"] > 1 else ""
        return f"{span}{run['error']['code']}: {run['error']['message']}"
    return str(run["result"]["summary"]) if run["result"] else _result(run)


def _took(run: Data) -> str:
    if not (run["startedAt"] and run["finishedAt"]):
        return "-"
    start, end = (datetime.fromisoformat(run[key]) for key in ("startedAt", "finishedAt"))
    return f"{(end - start).total_seconds():.1f}s"


def _tasks(data: Data) -> str:
    if not data["items"]:
        return "No tasks. Add one with `wakeful task add`."
    return table(
        ("ID", "NAME", "STATUS", "NOW", "SCHEDULE", "NEXT", "LAST RUN"),
        (
            (
                *(task[key] for key in ("id", "name", "status", "executionState", "schedule")),
                local(task["nextExecutionAt"]),
                _verdict(task["lastRun"]) if task["lastRun"] else "-",
            )
            for task in data["items"]
        ),
    )


def _verdict(run: Data) -> str:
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
                *(run["status"], _result(run), _took(run), _summary(run)),
            )
            for run in runs
        ),
    )


def _run(data: Data) -> str:
    run, usage = data["run"], data["run"]["usage"]
    cost = "cost unknown" if usage["costUsd"] is None else f"${usage['costUsd']:.4f}"
    tokens = f"{usage['inputTokens']:,} tokens in, {usage['outputTokens']:,} out, {cost}"
    live = run["status"] in ("queued", "running")
    body = fields(
        ("Status", run["status"]),
        ("Result", run["status"] == "completed" and _result(run)),
        ("Why" if run["error"] else "Summary", (run["error"] or run["result"]) and _summary(run)),
        ("Scheduled", f"{local(run['scheduledAt'])} ({run['cause']})"),
        ("Through", run["count"] > 1 and local(run["through"])),
        ("Covers from", run["coversFrom"] and local(run["coversFrom"])),
        ("Woken by", "\n".join(it["handoff"]["summary"] for it in data.get("evidence", ()))),
        ("Took", _took(run).strip("-")),
        ("Model", run["model"] and f"{run['model']}, {tokens}"),
        ("Delivery", "\n".join(map(_fate, run["deliveries"]))),
        ("Follow", live and f"wakeful run logs {run['id']} --follow"),
    )
    output = f"\n\n{plain(run['output']).rstrip()}" if run["output"] else ""
    return f"{paint(run['id'], '1')} of {plain(run['taskName'])}\n{body}{output}"


def _fate(delivery: Data) -> str:
    why = f". {delivery['reason']['message']}" if delivery["reason"] else ""
    return f"{delivery['status']}, to {delivery['channel']} ({delivery['id']}){why}"


def _delivery(data: Data) -> str:
    delivery = data["delivery"]
    parts = (delivery["parts"] or 0) > 1 and f"{delivery['partsSent']} of {delivery['parts']} sent"
    body = fields(
        ("Title", delivery["title"]),
        ("Status", _fate(delivery)),
        ("Parts", parts),
        ("Expires" if delivery["status"] == "held" else "Next try", delivery["dueAt"] and local(delivery["dueAt"])),
        ("Run", delivery["runId"]),
    )
    return f"{body}\n\n{plain(delivery['text'])}".rstrip()


def _deliveries(data: Data) -> str:
    if not data["items"]:
        return "No deliveries."
    return table(
        ("ID", "CREATED", "CHANNEL", "KIND", "STATUS", "TITLE", "WHY"),
        (
            (
                *(it["id"], local(it["createdAt"]), it["channel"], it["kind"], it["status"]),
                *(it["title"], it["reason"]["message"] if it["reason"] else ""),
            )
            for it in data["items"]
        ),
    )


def _channels(data: Data) -> str:
    rows = [(it["name"], it["service"], it["url"]) for it in data["items"]]
    return table(("NAME", "SERVICE", "URL"), rows) if rows else "No channels. See `wakeful channel add`."


def _channel_added(data: Data) -> str:
    channel = data["channel"]
    return fields(
        ("Channel", f"{channel['name']} ({channel['service']}, {channel['url']})"),
        ("Signed with", data["signingSecret"]),
        ("Try it", f"wakeful channel test {channel['name']}"),
    )


def log_entry(entry: Data) -> str:
    if entry["role"] in ("stdout", "stderr"):
        return plain(entry["text"])
    return f"{paint('[' + entry['role'] + ']', '2')} {plain(entry['text'])}\n"


def _log(data: Data) -> str:
    run = data["run"]
    ending = f"{paint('[' + run['status'] + ']', '2')} {plain(_summary(run))}".removesuffix(" -")
    text = "".join(map(log_entry, data["items"]))
    return text + ("\n" if text and not text.endswith("\n") else "") + ending


def _pauses(data: Data) -> str:
    return "\n".join(
        f"{'Tasks tagged ' + plain(pause['tag']) if pause['tag'] else 'All tasks'} are paused "
        f"until {local(pause['until']) if pause['until'] else '`wakeful resume`'}."
        for pause in data["pauses"]
    )


def _status(data: Data) -> str:
    def counts(by_status: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {status}" for status, count in by_status.items()) or "none"

    coming = "\n".join(f"{local(run['at'])}  {run['name']}" for run in data["next"])
    return fields(
        ("Host", f"{data['host']} at {data['url']}, pid {data['pid']}, version {data['version']}"),
        ("Up since", local(data["startedAt"])),
        ("Dispatcher", "alive" if data["dispatcher"]["alive"] else "NOT WORKING"),
        ("Ledger", data["ledger"]),
        ("Model", data["model"] or "none; run `wakeful init`"),
        ("Tasks", counts(data["tasks"])),
        ("Live runs", counts(data["runs"])),
        ("Deliveries", data["deliveries"] and counts(data["deliveries"])),
        ("Paused", _pauses(data)),
        ("Next", coming or "nothing is scheduled"),
    )


def _preview(data: Data) -> str:
    from zoneinfo import ZoneInfo

    def in_zone(moment: str) -> str:
        there = datetime.fromisoformat(moment).astimezone(ZoneInfo(data["tz"]))
        said = there.strftime("%a %Y-%m-%d %H:%M:%S %Z")
        return said if said == local(moment) else f"{said}  ({local(moment)} here)"

    return "\n".join([data["description"], *(f"  {in_zone(moment)}" for moment in data["next"])])


def _host(data: Data) -> str:
    return f"Wakeful is {'' if data['changed'] else 'already '}running at {data['url']}."


def _init(data: Data) -> str:
    tried = "answered, and " if data["tried"] else ""
    return (
        f"{data['model']} {tried}is now the default model, in {data['config']}.\n"
        "Next: `wakeful host start`, then `wakeful task add`."
    )


_RENDERERS: dict[str, Callable[[Data], str]] = {
    "task list": _tasks,
    "task preview": _preview,
    "task explain": lambda data: plain(data["explanation"]),
    "task trigger validate": lambda data: json.dumps(data["trigger"], indent=2),
    "task trigger test": _tested,
    "task check-now": _checked_now,
    "task webhook": lambda data: fields(*((k.title(), v) for k, v in data["webhook"].items())),
    "task runs": _runs,
    **dict.fromkeys(("task run-now", "run get", "run cancel", "run retry"), _run),
    "run logs": _log,
    "channel add": _channel_added,
    "channel list": _channels,
    "channel test": _delivery,
    "channel delete": lambda data: f"Deleted the channel {data['channel']['name']}.",
    "delivery list": _deliveries,
    **{f"delivery {verb}": _delivery for verb in ("get", "approve", "reject", "resend", "resolve")},
    "status": _status,
    **dict.fromkeys(("pause", "resume"), lambda data: _pauses(data) or "Nothing is paused."),
    "secret set": lambda data: f"Stored the secret {data['secret']['name']}.",
    "secret delete": lambda data: f"Deleted the secret {data['secret']['name']}.",
    "secret list": lambda data: "\n".join(s["name"] for s in data["items"]) or "No secrets.",
    **dict.fromkeys(("serve", "host start"), _host),
    "host stop": lambda data: "The host has stopped." if data["changed"] else "No host is running.",
    "host logs": lambda data: plain("\n".join(data["lines"])),
    "init": _init,
    "version": lambda data: f"wakeful {data['version']}",
    "completion": lambda data: str(data["script"]),
}

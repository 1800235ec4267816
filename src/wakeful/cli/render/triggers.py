"""Detectors, watches and webhooks."""

import json

from wakeful.cli.terminal import Data, Renderers, fields, local, plain

_NOTHING = "(nothing)"


def say_checks(state: Data, savings: Data) -> str:
    said = f"{savings['checksMade']:,} made, {savings['modelCallsAvoided']:,} model calls avoided"
    if tokens := savings["estimatedTokensSaved"]:
        dollars = savings["estimatedUsdSaved"]
        said += f", about {tokens:,} tokens{f' (${dollars:,.2f})' if dollars else ''} saved"
    if state["lastOutcome"]:
        said += f"\nThe last, {local(state['lastCheckedAt'])}, was {_last_check(state)}"
    return f"{said}\nCheckpoint revision {state['checkpointRevision']}"


def say_reading(state: Data | None) -> str:
    reading = state and state["lastReading"]
    if not reading or reading["error"]:
        return ""
    return str(reading["text"].strip() or _NOTHING) + (" …" if reading["cut"] else "")


def _last_check(state: Data) -> str:
    why = state["lastError"] or state["lastReason"] or {"message": "mended since"}
    stderr = why.get("stderrTail", "")[-2000:]
    return f"{state['lastOutcome']}: {why['message']}\n{stderr}".rstrip()


def _checked_now(data: Data) -> str:
    follow = f"\nwakeful run logs {data['runId']} --follow" if data["runId"] else ""
    read = fields(("Read", say_reading(data["state"])))
    return "\n".join(filter(None, [plain(_last_check(data["state"])), read])) + follow


def _tested(data: Data) -> str:
    if "decision" not in data:
        return plain(data["stderrTail"]).rstrip()
    handoff = data["handoff"] or {}
    return fields(
        ("Decision", f"{data['decision']}, in {data['durationMs']} ms"),
        ("Reason", f"{data['reason']['code']}: {data['reason']['message']}"),
        ("Read", data["reading"] is not None and (data["reading"].strip() or _NOTHING)),
        ("Event", data["event"] and data["event"]["id"]),
        ("Summary", handoff.get("summary")),
        ("Text", handoff.get("text")),
        ("Data", handoff.get("data") and json.dumps(handoff["data"], ensure_ascii=False)),
        ("Checkpoint", data["movesCheckpoint"] and json.dumps(data["nextCheckpoint"])),
        ("Refused", ", ".join(it["host"] for it in data["connections"] if not it["allowed"])),
        ("Stderr", data["stderrTail"].rstrip()),
    )


RENDERERS: Renderers = {
    "task trigger validate": lambda data: json.dumps(data["trigger"], indent=2),
    "task trigger test": _tested,
    "task check-now": _checked_now,
    "task webhook": lambda data: fields(*((k.title(), v) for k, v in data["webhook"].items())),
}

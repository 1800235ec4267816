"""The Task Center's commands, for people."""

import shlex

from wakeful.cli.render.host import say_pauses
from wakeful.cli.terminal import Data, Renderers, fields, local, table

_HOSTS_SHOWN = 3


def _link(data: Data) -> str:
    lead = "Opening the Task Center. If no browser appears, use" if data.get("opened") else "Use"
    return f"{lead} this link, which signs in once within ten minutes:\n\n  {data['url']}"


def _overview(data: Data) -> str:
    def opening(text: str | None) -> str:
        return " ".join((text or "").split())[:80]

    unread = [it for it in data["results"] if it["unseen"]]
    today = data["today"]
    failing = [(it["name"], _owed(it) + it["text"]) for it in data["failing"]] + [
        (it["name"], f"Its check fails: {it['triggerState']['lastError']['message']}")
        for it in data["failingChecks"]
    ]
    sections = {
        "Asking": [f"{it['name']}: {opening(it['text'])}" for it in data["questions"]],
        "Blocked": [f"{it['name']}: {opening(it['statusReason'])}" for it in data["blocked"]],
        "Failing": [f"{name}: {opening(why)}" for name, why in failing],
        "Refused": [_refused(it) for it in data["refusals"]],
        "Outbox": [f"{it['id']} {it['status']}: {it['title']}" for it in data["deliveries"]],
        "Unread": [f"{it['name']}: {opening(it['text'])}" for it in unread],
        "Running": [f"{it['id']} {it['taskName']} ({it['status']})" for it in data["busy"]],
        "Paused": say_pauses(data).splitlines(),
        "Next": [f"{local(it['nextExecutionAt'])}  {it['name']}" for it in data["coming"]],
        "Today": [_spent(today)] if today else [],
        "Tasks": [f"{data['counts']['tasks']:,}"],
    }
    counted = {"Blocked": "blocked", "Failing": "failing", "Outbox": "deliveries"}
    for label, key in (
        counted | {"Refused": "refusals", "Unread": "unread", "Next": "coming"}
    ).items():
        if (more := data["counts"][key] - len(sections[label])) > 0:
            sections[label].append(f"and {more:,} more")
    if data["refusals"]:
        sections["Refused"].append("To allow or dismiss them: wakeful task refusals")
    return fields(*((label, "\n".join(lines)) for label, lines in sections.items()))


def _refused(item: Data) -> str:
    hosts = [" ".join(it["host"].split()) for it in item["hosts"]]
    more = f" and {len(hosts) - _HOSTS_SHOWN} more" * (len(hosts) > _HOSTS_SHOWN)
    return f"{item['name']}: {', '.join(hosts[:_HOSTS_SHOWN])}{more}"


def _refusal(item: Data) -> str:
    kind, whose = ("task", item["taskId"]) if item["taskId"] else ("session", item["sessionId"])
    allow = [
        f"wakeful {kind} allow-host {whose} {shlex.quote(it['host'])}"
        + "  # a private address" * it["private"]
        for it in item["hosts"]
        if it["grantable"]
    ]
    return fields(
        (kind.title(), item["name"]),
        ("Refused", f"{local(item['at'])}, in {item['runId'] or 'its check'}"),
        ("Allow", "\n".join(allow)),
        ("Not a host", ", ".join(repr(it["host"]) for it in item["hosts"] if not it["grantable"])),
        ("Dismiss", f"wakeful {kind} dismiss {whose}" + " --refusals" * (kind == "task")),
    )


def _refusals(data: Data) -> str:
    more = data["total"] - len(data["items"])
    blocks = [*map(_refusal, data["items"]), *[f"And {more:,} more."] * (more > 0)]
    return "\n\n".join(blocks) or "No refused host is waiting."


def _allowed(data: Data) -> str:
    lead = "From its next run on, it may reach" if data["changed"] else "It may already reach"
    return f"{lead}: {', '.join(data['allowHost'])}"


def _dismissed(data: Data) -> str:
    return "Dismissed." if data["changed"] else "There was nothing to dismiss."


def _owed(item: Data) -> str:
    fate = "to be offered again" if item["offeredAgain"] else "retry or dismiss"
    return f"[news owed; {fate}] " if item["owedEvents"] else ""


def _spent(today: Data) -> str:
    return f"{today['tokens']:,} tokens, ${today['costUsd']:,.2f} of known cost"


def _end(mark: Data) -> str | None:
    return None if mark["through"] == mark["at"] else mark["through"]


def _timeline(data: Data) -> str:
    rows = [
        (
            *(local(it["at"]), local(_end(it)), it["kind"], it["outcome"]),
            *(f"{it['count']:,}", it["runId"] or "-"),
        )
        for it in data["items"]
    ]
    header = ("AT", "THROUGH", "KIND", "OUTCOME", "COUNT", "RUN")
    return table(header, rows) if rows else "Nothing has happened yet."


RENDERERS: Renderers = {
    "open": _link,
    "task overview": _overview,
    "task timeline": _timeline,
    "task mark-read": lambda data: "Marked as read." if data["changed"] else "Nothing was unread.",
    "task refusals": _refusals,
    **dict.fromkeys(("task allow-host", "session allow-host"), _allowed),
    **dict.fromkeys(("task dismiss", "session dismiss"), _dismissed),
}

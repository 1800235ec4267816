"""Tasks and receipts."""

from datetime import datetime
from typing import Any

from wakeful.cli.render.runs import summary, verdict
from wakeful.cli.render.triggers import say_checks, say_reading
from wakeful.cli.terminal import Data, Renderers, fields, local, paint, plain, table, warnings

_SHOW_READING = ("add", "create-direct", "update", "confirm", "get")
_SETTINGS = (
    *(
        "budgets",
        "canSchedule",
        "runtime",
        "profile",
        "sessionId",
        "skills",
        "mcp",
        "permissionMode",
        "worktree",
        "lock",
        "madeBy",
    ),
    *("verify", "model", "fallbackModel", "effort", "tools", "maxSteps", "timeout"),
    *("missed", "grace", "aiCanExit", "secrets", "env", "envFile", "tags", "executions"),
)


def receipt_of(data: Data) -> str:
    task, receipt = data["task"], data["receipt"]
    whole, deployment = receipt["operation"] == "get", receipt["deployment"]
    action = task["prompt"] or task["script"] or task["message"]
    title = f"{paint(plain(task['name']), '1')} ({task['id']})"
    if receipt["operation"] == "delete":
        return f"{title}: {receipt['statusMeaning']}"
    last = task["lastRun"]
    body = fields(
        ("Status", f"{task['status']}. {receipt['statusMeaning']}"),
        ("Schedule", receipt["schedule"]),
        ("Next", "\n".join(map(local, receipt["nextExecutions"]))),
        ("Does", not whole and deployment["action"]),
        *deployment_lines(deployment),
        (
            "Checks",
            whole and task["triggerState"] and say_checks(task["triggerState"], data["savings"]),
        ),
        ("Read", receipt["operation"] in _SHOW_READING and say_reading(task["triggerState"])),
        ("Webhook", task["webhookUrl"]),
        ("Secret", data["webhook"] and data["webhook"]["secret"]),
        (
            "Waiting",
            task["waitingEvents"] and f"{task['waitingEvents']} event(s), for its next run",
        ),
        ("Prompt" if task["prompt"] else task["runtime"].title(), whole and action),
        ("Workspace", task["workspace"]),
        *((_label(key), _value(task[key])) for key in _SETTINGS if whole),
        ("Last run", last and f"{last['id']}, {verdict(last)}: {summary(last)}"),
        ("Delivery", receipt["delivery"]["meaning"]),
        ("Runs on", task.get("host")),
        ("Host", f"It runs only while the host does. {receipt['persistence']['meaning']}"),
        ("Results", receipt["resultAccess"]["inspectRunsCommand"]),
        ("Manage", "{url}, or {stopCommand}".format(**receipt["manage"])),
    )
    unchanged = "" if whole or receipt["changed"] else ": nothing changed"
    return "\n".join([title + unchanged, body, *warnings(receipt)])


def deployment_lines(deployment: Data) -> list[tuple[str, str]]:
    return [
        ("Wakes", deployment["activation"]),
        ("Session", deployment["session"]),
        ("Ends", deployment["ending"]),
        ("Access", deployment["access"]),
        ("Caution", "\n".join(deployment["grants"])),
    ]


def _label(key: str) -> str:
    return "".join(f" {letter}" if letter.isupper() else letter for letter in key).capitalize()


def _value(value: Any) -> Any:
    if isinstance(value, dict):
        return "\n".join(f"{name}={text}" for name, text in value.items())
    return ", ".join(value) if isinstance(value, list) else value


def _tasks(data: Data) -> str:
    more = f"\n{data['elsewhere']:,} more in other workspaces; add --all." * bool(data["elsewhere"])
    none = "No task matches." if data.get("filtered") else "No tasks here. See `wakeful task add`."
    return (_task_table(data) if data["items"] else none) + more


def _last_outcome(task: Data) -> str:
    if task["triggerState"] and task["triggerState"]["lastError"]:
        return "check failed"
    return verdict(task["lastRun"]) if task["lastRun"] else "-"


def _task_table(data: Data) -> str:
    return table(
        ("ID", "NAME", "STATUS", "NOW", "SCHEDULE", "NEXT", "LAST RUN"),
        (
            (
                *(task[key] for key in ("id", "name", "status", "executionState", "schedule")),
                local(task["nextExecutionAt"]),
                _last_outcome(task),
            )
            for task in data["items"]
        ),
    )


def _preview(data: Data) -> str:
    from zoneinfo import ZoneInfo

    def in_zone(moment: str) -> str:
        there = datetime.fromisoformat(moment).astimezone(ZoneInfo(data["tz"]))
        said = there.strftime("%a %Y-%m-%d %H:%M:%S %Z")
        return said if said == local(moment) else f"{said}  ({local(moment)} here)"

    return "\n".join([data["description"], *(f"  {in_zone(moment)}" for moment in data["next"])])


RENDERERS: Renderers = {
    "task list": _tasks,
    "task preview": _preview,
    "task explain": lambda data: plain(data["explanation"]),
}

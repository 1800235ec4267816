"""Renders the host: its status, settings, runtimes, tokens, devices, fleet and spending."""

from wakeful.cli.terminal import Data, Renderers, fields, local, paint, plain, table


def say_pauses(data: Data) -> str:
    return "\n".join(
        f"{'Tasks tagged ' + plain(pause['tag']) if pause['tag'] else 'All tasks'} are paused "
        f"until {local(pause['until']) if pause['until'] else '`wakeful resume`'}."
        for pause in data["pauses"]
    )


def _stored_secret(data: Data) -> str:
    secret = data["secret"]
    lines = [f"Stored the secret {secret['name']}."]
    if hosts := ", ".join(secret["onlyAt"]):
        lines.append(f"Sandboxed commands cannot read it, and can use it only at {hosts}.")
    if secret["byDefault"]:
        lines.append("If it is for another server, set it again with --only-at HOST.")
    return "\n".join(lines)


def _secrets(data: Data) -> str:
    def line(secret: Data) -> str:
        hosts = ", ".join(secret["onlyAt"]) + " (by default)" * secret["byDefault"]
        return f"{secret['name']:{width}}  only at {hosts}" if hosts else str(secret["name"])

    width = max((len(it["name"]) for it in data["items"]), default=0)
    return "\n".join(map(line, data["items"])) or "No secrets."


def _status(data: Data) -> str:
    def counts(by_status: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {status}" for status, count in by_status.items()) or "none"

    coming = "\n".join(f"{local(run['at'])}  {run['name']}" for run in data["next"])
    asking = "\n".join(
        f"{it['name']} waits for an answer: wakeful run get {it['runId']}"
        for it in data.get("questions", ())
    )
    down, failing, unsent = data.get("lastDowntime"), data.get("failing"), data["deliveries"]
    return fields(
        ("Host", f"{data['host']} at {data['url']}, pid {data['pid']}, version {data['version']}"),
        ("Up since", local(data["startedAt"])),
        ("Was down", down and f"{local(down['since'])} to {local(down['until'])}"),
        ("Dispatcher", "alive" if data["dispatcher"]["alive"] else "NOT WORKING"),
        ("Service", data.get("persistence", {}).get("meaning")),
        ("Ledger", data["ledger"]),
        ("Model", data["model"] or "none; run `wakeful init`"),
        ("Tasks", counts(data["tasks"])),
        ("Failing", failing and f"{failing:,}: wakeful task overview"),
        ("Live runs", counts(data["runs"])),
        ("Asking", asking),
        ("Deliveries", unsent and f"{counts(unsent)}: wakeful delivery list"),
        ("Paused", say_pauses(data)),
        ("Next", coming or "nothing is scheduled"),
    )


def _host(data: Data) -> str:
    return f"Wakeful is {'' if data['changed'] else 'already '}running at {data['url']}."


def _service(data: Data) -> str:
    service = data["service"]
    state = f"running at {service['url']}" if service["running"] else "not running"
    return fields(
        ("Service", f"{service['name']}, {state}" if service["installed"] else "not installed"),
        ("File", service["installed"] and service["file"]),
        ("Outlook", data["persistence"]["meaning"]),
    )


def _doctor(data: Data) -> str:
    colours = {"ok": "32", "warning": "33", "fault": "31"}
    return "\n".join(
        paint(it["status"].ljust(9), colours[it["status"]])
        + plain(f"{it['check']:<10}{it['subject'] + ': ' if it['subject'] else ''}{it['message']}")
        for it in data["findings"]
    )


def _restore(data: Data) -> str:
    aside = f" What it replaced is in {data['setAside']}." if data["setAside"] else ""
    return f"Restored the backup of {local(data['takenAt'])}.{aside}\nNext: `wakeful host start`."


def _move(data: Data) -> str:
    rows = data["rows"]
    return plain(
        f"Moved {rows['tasks']:,} task(s), {rows['runs']:,} run(s), the rest of the ledger and "
        f"{data['files']:,} file(s) to {data['ledger']}.\n"
        f"{data['source']} is unchanged, and no longer used.\n"
        "Next: `wakeful host start` here, before any other host."
    )


def _init(data: Data) -> str:
    tried = "answered, and " if data["tried"] else ""
    reviews = f"The daily reviews are {data['reviews']}.\n" if data["reviews"] else ""
    return (
        f"{data['model']} {tried}is now the default model, in {data['config']}.\n"
        f"{reviews}"
        "Next: `wakeful host start`, then `wakeful task add`.\n"
        "To get results on your phone and talk back: `wakeful channel connect`."
    )


def _settings(data: Data) -> str:
    settings = data["settings"]

    def value(key: str, default: str) -> str:
        chosen = settings[key]
        said = ", ".join(chosen) or "none" if isinstance(chosen, list) else chosen or default
        variable = settings["overridden"].get(key)
        return f"{said} (set by {variable})" if variable else said

    head = fields(
        ("Model", value("model", "none; use `wakeful model set`")),
        ("Transcription", value("transcriptionModel", "none")),
        ("Results go to", value("defaultDeliver", "the desktop, if there is one")),
        ("Alerts go to", value("alertChannel", "each task's own channels")),
        ("Public URL", value("publicUrl", "none")),
        ("File", settings["file"]),
    )
    rows = [
        (it["name"], it["api"] or "", it["baseUrl"] or "", _key(it)) for it in settings["providers"]
    ]
    headers = [
        f"{it['name']} is also sent: {', '.join(it['headers'])}"
        for it in settings["providers"]
        if it["headers"]
    ]
    return "\n\n".join([head, table(("PROVIDER", "API", "ADDRESS", "KEY"), rows), *headers])


def _key(provider: Data) -> str:
    if provider["keyName"] is None:
        return "needs none"
    return f"{provider['keyName']} ({'set' if provider['hasKey'] else 'missing'})"


def _snoozed(task: Data) -> str:
    return f"; snoozed until {local(until)}" if (until := task.get("snoozedUntil")) else ""


def _calendar(data: Data) -> str:
    slots = [slot for day in data["days"] for slot in day["slots"]]
    rows = [(local(it["at"]), it["name"], it["outcome"]) for it in slots]
    frequent = [(it["name"], it["schedule"] + _snoozed(it)) for it in data["frequent"]]
    parts = [
        table(("WHEN", "TASK", "OUTCOME"), rows, ""),
        table(("FREQUENT TASK", "SCHEDULE"), frequent, ""),
        "" if data["complete"] else "Some tasks are left out. Narrow it with --tag or --query.",
    ]
    return "\n\n".join(filter(None, parts)) or "No task has a slot in these days."


def _runtimes(data: Data) -> str:
    rows = [
        (it["name"], "yes" if it["installed"] else "no", it["version"] or "")
        for it in data["items"]
    ]
    missing = [
        f"{it['name']}: {it['install']}"
        for it in data["items"]
        if it["install"] and not it["installed"]
    ]
    how = plain("\n  ".join(["\n\nTo install the others:", *missing])) if missing else ""
    return table(("NAME", "INSTALLED", "VERSION"), rows) + how


def _runtime(data: Data) -> str:
    it = data["runtime"]
    return fields(
        ("Runtime", f"{it['name']} {it['version'] or ''}".strip()),
        ("Program", it["program"]),
        ("Default model", it["defaultModel"]),
        ("Models", ", ".join(it["models"] or ())),
        *it["permissionModes"].items(),
        ("Problem", it["problem"] and it["problem"]["message"]),
        ("Install", not it["installed"] and it["install"]),
    )


def _token_created(data: Data) -> str:
    info = data["info"]
    head = fields(
        ("Token", data["token"]),
        ("Name", f"{info['name']} ({info['id']})"),
        ("Expires", local(info["expiresAt"]) if info["expiresAt"] else "never"),
    )
    advice = "It is not shown again. To hand it to an agent, paste this:"
    return f"{head}\n\n{advice}\n\n{data['handover']}"


def _tokens(data: Data) -> str:
    rows = [
        (
            *(it["id"], it["name"], ", ".join(it["scopes"]) + " (unconfined)" * it["unconfined"]),
            ", ".join(it["agents"] or ["all"]),
            "revoked" if it["revokedAt"] else local(it["expiresAt"]),
        )
        for it in data["items"]
    ]
    return table(("ID", "NAME", "SCOPES", "AGENTS", "EXPIRES"), rows, "No tokens.")


def _audit(data: Data) -> str:
    rows = [
        (local(it["at"]), it["actor"], it["operation"], it["subject"] or "") for it in data["items"]
    ]
    return table(("WHEN", "WHO", "DID", "TO"), rows, "No changes.")


def _invited(data: Data) -> str:
    return (
        f"On the other machine, run:\n\n  wakeful device add {data['invitation']}\n\n"
        f"It works once, until {local(data['expiresAt'])}. Keep it as you would a password.\n"
        f"That machine must be able to reach {' or '.join(data['addresses'])}."
    )


def _device_added(data: Data) -> str:
    device = data["device"]
    return (
        f"Paired with {plain(device['name'])} ({device['id']}).\n"
        "Run `wakeful agent open NAME` where an agent is, and `wakeful agent list` on the other."
    )


def _devices(devices: list[Data]) -> str:
    if not devices:
        return "No devices. See `wakeful device invite`."
    rows = [
        (it["id"], it["name"], it["status"], it["addresses"][0], ", ".join(it["openAgents"]) or "-")
        for it in devices
    ]
    problems = [plain(it["problem"]["message"]) for it in devices if it["problem"]]
    return "\n".join([table(("ID", "NAME", "STATUS", "ADDRESS", "CAN USE HERE"), rows), *problems])


def _fleet_status(data: Data) -> str:
    rows = (
        (
            host["name"] + " (this)" * host["isThis"],
            host["state"],
            str(host["running"]),
            f"{host['capacity']} a pool",
            ", ".join(host["labels"]) or "-",
            host["version"],
            local(host["lastSeenAt"]),
        )
        for host in data["items"]
    )
    hosts = table(("HOST", "STATE", "RUNS", "PLACES", "LABELS", "VERSION", "LAST SEEN"), rows)
    if not data["isFleet"]:
        return f"{hosts}\nThis host is on its own. A fleet needs database_url and the fleet extra."
    sender = next((host["name"] for host in data["items"] if host["sends"]), "no host")
    return plain(f"{data['queued']:,} run(s) queued; {sender} sends the outbox.\n") + hosts


def _drain(data: Data) -> str:
    host = data["host"]
    left = f"{host['running']} run(s) are finishing" if host["running"] else "it has no runs"
    return plain(
        f"{host['name']} takes no new work, and {left}. "
        f"Undo that with `wakeful fleet resume {host['name']}`."
    )


def _resume(data: Data) -> str:
    host = data["host"]
    when = "" if host["state"] == "up" else f" once it is up; it is {host['state']}"
    return plain(f"{host['name']} takes work{' again' * data['changed']}{when}.")


def _cost(it: Data) -> str:
    if it["unpricedTokens"] == it["inputTokens"] + it["outputTokens"]:
        return "unknown"
    return f"${it['costUsd']:,.2f}{' + unknown' * bool(it['unpricedTokens'])}"


def _usage(data: Data) -> str:
    month = data["forecast"]
    tables = [
        table(
            (title, "TOKENS IN", "TOKENS OUT", "COST"),
            (
                (it["name"], f"{it['inputTokens']:,}", f"{it['outputTokens']:,}", _cost(it))
                for it in data[key]
            ),
        )
        for title, key in (("TASK", "byTask"), ("MODEL", "byModel"), ("DAY", "byDay"))
        if data[key]
    ]
    summary = fields(
        ("This month", f"{month['spentTokens']:,} tokens, ${month['spentUsd']:,.2f} of known cost"),
        ("Forecast", f"{month['tokens']:,} tokens, ${month['usd']:,.2f}"),
        (
            "Today",
            ", ".join(f"{it['shareSpent']:.0%} of {it['budget']}" for it in data["hostBudgets"]),
        ),
    )
    return "\n\n".join([*tables, summary])


RENDERERS: Renderers = {
    "status": _status,
    **dict.fromkeys(("pause", "resume"), lambda data: say_pauses(data) or "Nothing is paused."),
    "secret set": _stored_secret,
    "secret delete": lambda data: f"Deleted the secret {data['secret']['name']}.",
    "secret list": _secrets,
    **dict.fromkeys(("serve", "host start"), _host),
    "host restart": lambda data: f"Wakeful has restarted at {data['url']}.",
    **dict.fromkeys(("service install", "service uninstall", "service status"), _service),
    "doctor": _doctor,
    "backup": lambda data: f"Saved {data['path']} ({data['bytes']:,} bytes). It holds secrets.",
    "restore": _restore,
    "fleet move": _move,
    "host stop": lambda data: "The host has stopped." if data["changed"] else "No host is running.",
    "host logs": lambda data: plain("\n".join(data["lines"])),
    "init": _init,
    "task readme": lambda data: f"{data['readme']}\n\nThe full skill, to copy: {data['skill']}",
    "version": lambda data: f"wakeful {data['version']}",
    "completion": lambda data: str(data["script"]),
    **dict.fromkeys(
        ("settings show", "settings update", "provider set", "provider delete"), _settings
    ),
    "model set": lambda data: f"The default model is {plain(data['settings']['model'])}.",
    "model try": lambda data: f"{plain(data['model'])} answered in {data['seconds']:.1f} s.",
    "task calendar": _calendar,
    "runtime list": _runtimes,
    "runtime describe": _runtime,
    "token create": _token_created,
    "token list": _tokens,
    "token revoke": lambda data: f"Revoked {plain(data['info']['name'])}.",
    "audit": _audit,
    "device invite": _invited,
    "device add": _device_added,
    "device list": lambda data: _devices(data["items"]),
    "device update": lambda data: _devices([data["device"]]),
    "device remove": lambda data: f"Removed {plain(data['device']['name'])}.",
    "fleet status": _fleet_status,
    "fleet drain": _drain,
    "fleet resume": _resume,
    "usage": _usage,
}

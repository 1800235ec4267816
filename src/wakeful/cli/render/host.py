"""The host, its pauses and its secrets."""

from wakeful.cli.terminal import Data, Renderers, fields, local, paint, plain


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
        f"{it['name']} waits for an answer: wakeful session state {it['sessionId']}"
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
        "Next: `wakeful host start`, then `wakeful task add`."
    )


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
}

"""The hosts of a fleet."""

from wakeful.cli.terminal import Data, Renderers, local, plain, table


def _status(data: Data) -> str:
    rows = (
        (
            host["name"] + " (this)" * host["isThis"],
            host["state"],
            f"{host['running']}/{host['capacity']}",
            ", ".join(host["labels"]) or "-",
            host["version"],
            local(host["lastSeenAt"]),
        )
        for host in data["items"]
    )
    hosts = table(("HOST", "STATE", "RUNS", "LABELS", "VERSION", "LAST SEEN"), rows)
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


RENDERERS: Renderers = {"fleet status": _status, "fleet drain": _drain, "fleet resume": _resume}

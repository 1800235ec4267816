"""Paired devices."""

from wakeful.cli.terminal import Data, Renderers, local, plain, table


def _invited(data: Data) -> str:
    return (
        f"On the other machine, run:\n\n  wakeful device add {data['invitation']}\n\n"
        f"It works once, until {local(data['expiresAt'])}. Keep it as you would a password.\n"
        f"That machine must be able to reach {' or '.join(data['addresses'])}."
    )


def _added(data: Data) -> str:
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


RENDERERS: Renderers = {
    "device invite": _invited,
    "device add": _added,
    "device list": lambda data: _devices(data["items"]),
    "device update": lambda data: _devices([data["device"]]),
    "device remove": lambda data: f"Removed {plain(data['device']['name'])}.",
}

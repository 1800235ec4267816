"""Things."""

from collections.abc import Callable

from wakeful.cli.terminal import Data, Renderers, fields, local, plain, table


def _thing(data: Data) -> str:
    thing = data["thing"]
    return fields(
        ("Thing", f"{thing['name']} ({thing['id']})"),
        ("In a prompt", thing["mention"]),
        ("Status", f"{thing['status']}, last news {local(thing['newsAt'])}"),
        ("Links", thing["linkCount"]),
        ("Summary", thing["summary"]),
    )


def _with_links(data: Data) -> str:
    rows = [(it["id"], local(it["linkedAt"]), it["title"], it["note"]) for it in data["items"]]
    links = table(("ID", "LINKED", "WHAT", "NOTE"), rows) if rows else "No links."
    return f"{_thing(data)}\n\n{links}"


def _things(data: Data) -> str:
    rows = [
        (it["mention"], it["status"], local(it["newsAt"]), str(it["linkCount"]), it["summary"])
        for it in data["items"]
    ]
    header = ("THING", "STATUS", "LAST NEWS", "LINKS", "SUMMARY")
    return table(header, rows) if rows else "No Things. Start one with `wakeful thing create NAME`."


def _either(changed: str, unchanged: str = "") -> Callable[[Data], str]:
    return lambda data: plain(
        f"{changed if data['changed'] else unchanged} {data['thing']['name']}."
    )


RENDERERS: Renderers = {
    **dict.fromkeys(("thing create", "thing update", "thing rename", "thing merge"), _thing),
    "thing get": _with_links,
    "thing list": _things,
    "thing link": _either("Linked it to", "It is already linked to"),
    "thing unlink": _either("Unlinked it from", "It was not linked to"),
    "thing delete": _either("Deleted the Thing"),
}

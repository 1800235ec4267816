"""Channels and deliveries."""

from wakeful.cli.terminal import Data, Renderers, fields, local, plain, table


def fate(delivery: Data) -> str:
    why = f". {delivery['reason']['message']}" if delivery["reason"] else ""
    return f"{delivery['status']}, to {delivery['channel']} ({delivery['id']}){why}"


def _delivery(data: Data) -> str:
    delivery = data["delivery"]
    parts = (delivery["parts"] or 0) > 1 and f"{delivery['partsSent']} of {delivery['parts']} sent"
    body = fields(
        ("Title", delivery["title"]),
        ("Status", fate(delivery)),
        ("Parts", parts),
        (
            "Expires" if delivery["status"] == "held" else "Next try",
            delivery["dueAt"] and local(delivery["dueAt"]),
        ),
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
    return (
        table(("NAME", "SERVICE", "URL"), rows)
        if rows
        else "No channels. See `wakeful channel add`."
    )


def _channel_added(data: Data) -> str:
    channel = data["channel"]
    return fields(
        ("Channel", f"{channel['name']} ({channel['service']}, {channel['url']})"),
        ("Signed with", data["signingSecret"]),
        ("Try it", f"wakeful channel test {channel['name']}"),
    )


RENDERERS: Renderers = {
    "channel add": _channel_added,
    "channel list": _channels,
    "channel test": _delivery,
    "channel delete": lambda data: f"Deleted the channel {data['channel']['name']}.",
    "delivery list": _deliveries,
    **{f"delivery {verb}": _delivery for verb in ("get", "approve", "reject", "resend", "resolve")},
}

"""The cards that the bot's messages are, in JSON 2.0, which alone has lists, tables and code."""

import json

from wakeful.channels.chat.feishu.client import Json
from wakeful.channels.chat.protocol import Post
from wakeful.channels.markup.layout import Layout, Page, defuse_mentions
from wakeful.channels.markup.sizes import json_bytes
from wakeful.channels.markup.writing import FEISHU
from wakeful.domain.chat import Button

_BUTTON_ROW = "column_set"
_LONGEST_LABEL = 100


def as_content(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


LAYOUT = Layout(
    markup=FEISHU,
    limit=20_000,  # Of a request's 30 KB. The rest is for the title and the buttons.
    size=lambda text: json_bytes(as_content(text)),  # A card is JSON in a string in JSON.
    finish=defuse_mentions,
    finish_title=defuse_mentions,
    title_limit=200,
)


def card(page: Page, post: Post) -> Json:
    elements: list[Json] = [{"tag": "markdown", "content": page.body}]
    if post.buttons:
        columns = [_column(button, post.place.chat) for button in post.buttons]
        elements.append({"tag": _BUTTON_ROW, "flex_mode": "flow", "columns": columns})
    header = {"header": {"title": _plain(page.title)}} if page.title else {}
    config = {"update_multi": True, "enable_forward": not post.buttons}
    return {"schema": "2.0", "config": config, **header, "body": {"elements": elements}}


def spent(sent: Json, said: str) -> Json | None:
    """The card with `said` in place of its buttons. None if it has none any more."""
    elements = sent.get("body", {}).get("elements", [])
    kept = [element for element in elements if element["tag"] != _BUTTON_ROW]
    if kept == elements:
        return None
    note = [{"tag": "div", "text": _plain(defuse_mentions(said))}] if said else []
    return sent | {"body": {"elements": kept + note}}


def _column(button: Button, chat: str) -> Json:
    # A tap does not say whether its chat is private, so the button remembers where it was sent.
    callback = {"type": "callback", "value": {"value": button.value, "chat": chat}}
    label = _plain(button.label[:_LONGEST_LABEL])
    element = {"tag": "button", "text": label, "behaviors": [callback]}
    return {"tag": "column", "width": "auto", "elements": [element]}


def _plain(text: str) -> Json:
    return {"tag": "plain_text", "content": text}

"""Posts a page, with its buttons and its file."""

from dataclasses import replace

from wakeful.channels.chat.protocol import Post
from wakeful.channels.chat.slack.web import Json, Refusal, Web
from wakeful.channels.markup.layout import MOST_PAGES_UNATTACHED, Layout, Page, defuse_mentions
from wakeful.channels.markup.sizes import SLACK_LIMIT, utf16_units
from wakeful.channels.markup.splitting import shorten
from wakeful.channels.markup.writing import SLACK
from wakeful.channels.protocol import CHECK_URL, Attempt, failure
from wakeful.domain.chat import Button, Place
from wakeful.domain.types import in_batches
from wakeful.errors import WakefulError

LAYOUT = Layout(
    markup=SLACK,
    limit=SLACK_LIMIT,
    size=utf16_units,
    finish=defuse_mentions,
    title_limit=0,
    attach_past=MOST_PAGES_UNATTACHED,
)
_LONGEST_LABEL, _BUTTONS_IN_BLOCK = 75, 25
_FILE_NAME = "result.md"


async def send(web: Web, page: Page, post: Post) -> Attempt:
    message = _to(post.place) | {"text": page.body, "unfurl_links": False, "unfurl_media": False}
    if post.buttons:
        # Unless it is verbatim, Slack turns names such as @here in a block into mentions.
        text = {"type": "mrkdwn", "text": page.body, "verbatim": True}
        buttons = (_button(number, it) for number, it in enumerate(post.buttons))
        rows = (
            {"type": "actions", "elements": it} for it in in_batches(buttons, _BUTTONS_IN_BLOCK)
        )
        message["blocks"] = [{"type": "section", "text": text}, *rows]
    if page.attachment is None:
        return await web.post("chat.postMessage", message)
    return await _send_with_file(web, message, page.attachment.encode())


async def _send_with_file(web: Web, message: Json, content: bytes) -> Attempt:
    """The upload comes first, since nobody sees it until it is shared."""
    try:
        slot = await web.call(
            "files.getUploadURLExternal", filename=_FILE_NAME, length=len(content)
        )
        if not web.is_own(slot["upload_url"]):
            return failure("refused", "The address for the upload is not Slack's", "", CHECK_URL)
        response = await web.api.request("POST", slot["upload_url"], content=content)
    except Refusal as refusal:
        return _before_sending(refusal.attempt)
    except WakefulError as error:
        return Attempt("not_sent", str(error), unreachable=True)
    if not response.is_success:
        return _before_sending(web.api.by_status(response, ""))
    preview = await web.post("chat.postMessage", message)
    if not preview.message_id:
        return preview
    chat, _, ts = preview.message_id.partition(":")
    where = {"channel_id": chat, "thread_ts": message.get("thread_ts", ts)}
    shared = await web.post(
        "files.completeUploadExternal", where | {"files": [{"id": slot["file_id"]}]}
    )
    if shared.verdict == "sent":
        return preview
    detail = f"The preview arrived, but perhaps not its file. {shared.detail}"
    return replace(preview, verdict="unknown", detail=detail)


def _before_sending(attempt: Attempt) -> Attempt:
    return replace(attempt, verdict="not_sent") if attempt.verdict == "unknown" else attempt


def _to(place: Place) -> Json:
    """A thread is Slack's only way to reply. In a private chat it would hide the answer."""
    is_private = place.chat.startswith(("@", "D"))
    thread = place.thread or (None if is_private else place.reply_to)
    return {"channel": place.chat.removeprefix("@")} | ({"thread_ts": thread} if thread else {})


def _button(number: int, button: Button) -> Json:
    text = shorten(button.label, _LONGEST_LABEL, utf16_units)
    label = {"type": "plain_text", "text": text, "emoji": False}
    return {"type": "button", "action_id": str(number), "text": label, "value": button.value}

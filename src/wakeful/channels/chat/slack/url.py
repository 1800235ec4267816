"""Reads `slack://xoxb-TOKEN[/#channel | /C123 | /@U123]?app_token=xapp-…`."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

import httpx2

from wakeful.channels.chat.options import read_options
from wakeful.channels.chat.protocol import ChatInfo
from wakeful.channels.protocol import invalid

_BOT_TOKEN = re.compile(r"xoxb-(?P<workspace>\d+)-[A-Za-z0-9-]+")
_APP_TOKEN = re.compile(r"xapp-\d+-(?P<app>[A-Z0-9]+)-[A-Za-z0-9-]+")
_CHAT = re.compile(r"[CDG][A-Z0-9]{2,}|@[UW][A-Z0-9]{2,}|#[\w.-]{1,80}")


@dataclass(frozen=True, repr=False)
class Address:
    url: str
    bot_token: str
    app_token: str
    app_id: str
    server: httpx2.URL
    info: ChatInfo


def read_url(url: str) -> Address:
    # By hand, since to a URL parser all that follows #channel is a fragment.
    path, _, query = url.partition("://")[2].partition("?")
    token, _, chat = path.partition("/")
    if not (bot := _BOT_TOKEN.fullmatch(token)):
        raise invalid(
            "Slack listens only as a bot, and an incoming webhook can only send. Create an app "
            "with Socket Mode, and give slack://xoxb-TOKEN/#channel?app_token=xapp-TOKEN."
        )
    options = read_options(query, "https://slack.com", "app_token")
    if not (app := _APP_TOKEN.fullmatch(options.get("app_token", ""))):
        raise invalid(
            "To listen, end the Slack URL with ?app_token=xapp-TOKEN. Generate that token in the "
            "app's settings, under Basic Information, with the scope connections:write."
        )
    home = _home(unquote(chat).removesuffix("/"))
    server = httpx2.URL(options["server"])
    info = ChatInfo(
        service="Slack",
        masked="slack://…",
        account=f"slack:{server.netloc.decode()}:{app['app']}:{bot['workspace']}",
        home=home,
        mark="!",
        is_private=bool(home and home[0] in "@D"),
        secret_values=[url, token, app[0]],
    )
    return Address(url, token, app[0], app["app"], server, info)


def _home(chat: str) -> str | None:
    if chat and not _CHAT.fullmatch(chat):
        raise invalid(
            "A Slack URL that listens names one chat: #channel, a channel's id such as C0123ABCD, "
            "or @ and a member's id such as @U0123ABCD."
        )
    return chat.lower() if chat.startswith("#") else chat or None

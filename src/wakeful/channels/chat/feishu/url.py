"""feishuapp://APP_ID:APP_SECRET[/CHAT][?server=URL], and the same with larkapp://."""

import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from wakeful.channels.chat.options import read_options
from wakeful.channels.chat.protocol import ChatInfo
from wakeful.channels.protocol import invalid

_SERVICES = {"feishuapp": ("Feishu", "feishu.cn"), "larkapp": ("Lark", "larksuite.com")}
_URL = re.compile(
    r"\w+://(?P<id>cli_\w+):(?P<secret>[^/?#\s]+)(?:/(?P<chat>[^/?#]*)/?)?(?:\?(?P<query>[^#]*))?",
    re.ASCII,
)
_CHAT = re.compile(r"o[cu]_[\w-]+", re.ASCII)


@dataclass(frozen=True, repr=False)
class App:
    url: str
    service: str
    domain: str
    server: str
    id: str
    secret: str


def is_person(chat: str) -> bool:
    return chat.startswith("ou_")


def read_url(url: str) -> tuple[App, ChatInfo]:
    scheme = url.partition(":")[0].lower()
    service, domain = _SERVICES[scheme]
    if not (found := _URL.fullmatch(url)):
        raise invalid(
            "Write the URL as {scheme}://APP_ID:APP_SECRET/CHAT. The App ID starts with cli_.",
            scheme=scheme,
        )
    id, secret, home = found["id"], unquote(found["secret"]), found["chat"] or None
    if home and not _CHAT.fullmatch(home):
        raise invalid(
            "End the URL with a chat ID (oc_…) or a person's open ID (ou_…), or with neither."
        )
    server = read_options(found["query"] or "", f"https://open.{domain}")["server"]
    chat, query = f"/{home}" if home else "", f"?server={server}" if found["query"] else ""
    info = ChatInfo(
        service=service,
        masked=f"{scheme}://{id}:****{chat}{query}",
        account=f"feishu:{id}@{urlsplit(server).netloc}",
        home=home,
        is_private=is_person(home or ""),
        secret_values=list(dict.fromkeys([url, found["secret"], secret])),
    )
    return App(url, service, domain, server, id, secret), info

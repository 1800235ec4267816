"""`channel connect`, on a terminal, and the URLs that it and the page make."""

import os
import pty
import re
import signal
import subprocess
from contextlib import contextmanager
from importlib.metadata import entry_points

import pytest

from tests.support.chats.telegram import TelegramServer
from tests.support.host import WAKEFUL, Host, eventually
from tests.support.model_server import error, text
from wakeful.channels.chat.installed import scheme_of, service_of
from wakeful.cli.commands import connect
from wakeful.cli.render import render
from wakeful.domain.chat_services import CHAT_SERVICES
from wakeful.errors import WakefulError

ODD = "p@ss:w/o+r%41d&?#"
ANSWERS = {
    "telegram": {"token": "123:AAsecret"},
    "slack": {"token": "xoxb-1-2-abc", "app_token": "xapp-1-A01-2-abc"},
    "discord": {"token": "MTIzNDU2Nzg5MDEyMzQ1Njc4.abc.secret"},
    "matrix": {"homeserver": "https://example.org:8448/", "access_token": ODD},
    "feishu": {"id": "cli_a1", "secret": ODD},
    "lark": {"id": "cli_a1", "secret": ODD},
    "dingtalk": {"id": "ding1", "secret": ODD},
    "mail": {"address": "bot+x@example.org", "password": ODD},
}


def test_every_scheme_has_its_steps():
    schemes = {scheme for it in CHAT_SERVICES.values() for scheme in it.schemes}
    assert schemes >= entry_points(group="wakeful.chats").names


@pytest.mark.long
@pytest.mark.parametrize("name", CHAT_SERVICES)
def test_the_answers_make_a_url_that_the_service_reads_whole(name):
    service = CHAT_SERVICES[name]
    for server in (None, "smtp.example.org" if name == "mail" else "http://127.0.0.1:9"):
        url = service.url(ANSWERS[name], server)
        info = service_of(scheme_of(url)).load()(url).info
        assert info.home is None
        assert {ANSWERS[name][it.key] for it in service.asks if it.is_secret} <= {
            *info.secret_values
        }


@pytest.mark.parametrize(
    ("name", "key", "answer"),
    [
        ("slack", "app_token", "xoxb-1-2-abc"),
        ("slack", "token", "xapp-1-A01-2-abc"),
        ("matrix", "homeserver", "http://example.org"),
        ("matrix", "homeserver", "@bot:example.org"),
    ],
)
def test_an_answer_of_the_wrong_form_is_named_and_not_repeated(name, key, answer):
    with pytest.raises(WakefulError, match="wrong form") as refused:
        CHAT_SERVICES[name].url(ANSWERS[name] | {key: answer})
    assert (refused.value.field, answer in refused.value.message) == (key, False)


def test_a_missing_extra_is_not_blamed_on_the_token(monkeypatch):
    def request(name, /, **_):
        if name == "channel add":
            raise WakefulError("channel_invalid", "Install {extra}.", extra="discord")
        raise WakefulError("channel_not_found", "There is none.")

    guide, asked = connect._Guide("discord", None), []
    monkeypatch.setattr(guide, "_request", request)
    monkeypatch.setattr(guide, "_ask_url", asked.append)
    with pytest.raises(WakefulError, match="Install discord"):
        guide._listen(CHAT_SERVICES["discord"])
    assert len(asked) == 1


def test_words_from_a_model_or_a_service_cannot_steer_the_terminal():
    words = "Good \x1b[2Jday"
    shown = [
        render("delivery reply", {"run": None, "said": [words]}),
        render("delivery reply", {"run": {"finishedAt": "then", "output": words}}),
        render("channel pair", {"code": "A", "expiresAt": None, "link": words}),
    ]
    assert all(it.endswith("Good day") for it in shown)


def test_with_no_terminal_it_names_the_plain_commands(host):
    ran = host.cli("channel", "connect", "phone")
    assert ran.status == 2
    assert "wakeful channel pair phone" in ran.stderr


class Terminal:
    def __init__(self, process, keys):
        self.process, self._keys, self.screen, self._seen = process, keys, "", 0

    def shows(self, pattern, then=None):
        while not (found := re.compile(pattern).search(self.screen, self._seen)):
            self.screen += os.read(self._keys, 4096).decode()
        self._seen = found.end()
        if then is not None:
            os.write(self._keys, f"{then}\n".encode())
        return found[0]


@contextmanager
def connecting(host, server):
    ours, theirs = pty.openpty()
    words = [WAKEFUL, "channel", "connect", "--server", server.address]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    # Tests that are started in the background ignore SIGINT, and a child would inherit that.
    how = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)} | streams
    with subprocess.Popen(words, env=host.env, start_new_session=True, **how) as process:
        os.close(theirs)
        terminal = Terminal(process, ours)
        try:
            yield terminal
        finally:
            print(terminal.screen)
            process.kill()
            os.close(ours)


@pytest.mark.long
def test_it_leads_from_a_wrong_token_past_ctrl_c_to_a_first_answer(tmp_path, model):
    model.script(text("Good day"), error(400))
    with TelegramServer() as server, Host(tmp_path, model.config()) as host:
        host.start()
        with connecting(host, server) as it:
            it.shows("Service", then="1")
            it.shows("(?s)BotFather.*not shown", then=f"{server.token}x")
            it.shows("(?s)does not know the bot's token.*not shown", then=server.token)
            it.shows("Waiting for the code")
            it.process.send_signal(signal.SIGINT)
            it.shows(f"wakeful channel connect telegram --server {server.address}")
            assert server.secret not in it.screen
        with connecting(host, server) as it:
            it.shows("Service", then="")
            it.shows("--server counts only")
            code = it.shows(r"[A-Z0-9]{5}-[A-Z0-9]{5}")
            server.say("Anybody there?", by=server.other)
            it.shows(f"{server.other} is not allowed")
            server.say(code)
            it.shows("(?s)This chat is yours.*Send results here", then="")
            it.shows("say something")
            server.say("Hello")
            it.shows("(?s)It has answered.*Last heard")
            assert it.process.wait() == 0
        assert server.posts[-1].text == "Good day"
        assert host.call("settings show")["settings"]["defaultDeliver"] == ["telegram"]
        answer = host.call("delivery list")["items"][0]["id"]
        failed = host.cli("delivery", "reply", answer, "Why?", "--wait")
        assert (failed.status, "HTTP 400" in failed.stderr) == (1, True)
        assert host.cli("delivery", "reply", answer, "/help", "--wait").status == 0

        host.call("channel update", name="telegram", clear=["allow-from"])
        host.stop()
        assert "telegram: Nobody is allowed" in host.cli("doctor").stdout


@pytest.mark.long
def test_it_offers_to_replace_a_url_that_cannot_connect(tmp_path, model):
    with TelegramServer() as gone:
        pass
    with TelegramServer() as server, Host(tmp_path, model.config()) as host:
        host.start().call("channel add", name="telegram", url=gone.url(None), listen=True)
        eventually(
            lambda: host.call("channel get", name="telegram")["channel"]["listener"]["trouble"]
        )
        with connecting(host, server) as it:
            it.shows("Service", then="")
            it.shows("Replace its URL", then="y")
            it.shows("not shown", then=server.token)
            it.shows("Waiting for the code")

"""`wakeful channel connect`. Each step is an ordinary request, and is skipped if it is done."""

import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

from wakeful.cli import client
from wakeful.cli.commands import Invocation, perform
from wakeful.cli.inputs import ask, complete, meaning_of, read_secret
from wakeful.cli.table import UsageError, load_commands
from wakeful.cli.terminal import Data, paint, plain, warnings
from wakeful.domain.chat_services import CHAT_SERVICES, ChatService, chat_service_of, say_rights
from wakeful.errors import WakefulError

_POLL = 0.3
_TRIES = 3
_REPLACE = "Replace its URL? Any options in the old one are dropped."
_WITHOUT_TERMINAL = """This command asks questions, so it needs a terminal. Without one, use:
  wakeful channel add {name} --listen < FILE_WITH_ITS_URL
  wakeful channel pair {name}
  wakeful channel get {name}
  wakeful settings update --default-deliver {name}
The URL is one of these:
  {urls}"""


def connect(call: Invocation) -> Data:
    name = call.fields.get("name", "").strip().lower()
    if not sys.stdin.isatty():
        urls = "\n  ".join(it.template for it in CHAT_SERVICES.values())
        raise UsageError(
            _WITHOUT_TERMINAL.format(name=name or "NAME", urls=urls), "terminal_required"
        )
    guide = _Guide(name, server := call.fields.get("server"))
    try:
        return guide.follow()
    except KeyboardInterrupt:
        words = [
            "wakeful",
            "channel",
            "connect",
            guide.name,
            *(["--server", server] if server else []),
        ]
        _say(f"\nTo go on from here, run `{shlex.join(filter(None, words))}`.")
        raise


class _Guide:
    def __init__(self, name: str, server: str | None) -> None:
        self.name, self._server, self._commands = name, server, load_commands()
        self._said: set[str] = set()

    def follow(self) -> Data:
        self._find_host()
        if not self._request("status")["model"] and _agrees("No model is set. Choose one now?"):
            self._run("init")
        service = None if self.name and self._find() else self._choose_service()
        self.name = self.name or next(key for key, it in CHAT_SERVICES.items() if it is service)
        channel = self._listen(service)
        is_paired = channel["allowFrom"] and channel["chat"]
        if not is_paired or _agrees(f"{self.name} is paired. Pair another person?", usually=False):
            channel = self._pair(channel)
        _say(say_rights(is_owners=channel["own"]))
        _say(f"`wakeful channel update {self.name} --{'not-' * channel['own']}own` changes that.\n")
        self._offer_default(usually=channel["own"])
        if not any(
            it["level"] == "fault" or it["code"] == "model_not_configured"
            for it in channel["problems"]
        ):
            self._await_answer()
        return self._request("channel get", name=self.name)

    def _find_host(self) -> None:
        try:
            self._request("status")
        except client.Unreachable:
            if os.environ.get("WAKEFUL_URL") or not _agrees("Wakeful is not running. Start it?"):
                raise
            self._run("host start")

    def _choose_service(self) -> ChatService:
        choices = {str(number): it for number, it in enumerate(CHAT_SERVICES.values(), 1)}
        for number, it in choices.items():
            _say(f"  {number}. {it.name}")
        usual = self.name if self.name in CHAT_SERVICES else "telegram"
        for _ in range(_TRIES):
            answer = ask(f"Service [{usual}]: ").lower() or usual
            if service := (choices | CHAT_SERVICES).get(answer):
                return service
        raise UsageError(f"Answer with a number from 1 to {len(choices)}.")

    def _listen(self, service: ChatService | None) -> Data:
        """The channel, once the service has accepted its secrets."""
        old = self._find()
        known = chat_service_of(old["url"]) if old else service
        if known is None or service not in (None, known):
            message = f"{self.name} is another kind of channel. Give another NAME."
            raise WakefulError("channel_exists", message)
        if (
            old
            and not old["listen"]
            and not _agrees(f"{self.name} only sends. Have it listen too?")
        ):
            raise WakefulError("not_confirmed", "Nothing was changed.")
        keeps_url = old is not None
        if old and old["listen"] and old["listener"]["state"] == "down":  # Perhaps by a typo.
            _say(old["listener"]["trouble"]["message"])
            keeps_url = not _agrees(_REPLACE, usually=False)
        attempt = 0
        while True:
            attempt += 1
            try:
                if keeps_url and attempt == 1:
                    if self._server:
                        _say(f"{self.name} has its URL. --server counts only if that is replaced.")
                    self._request("channel update", name=self.name, listen=True)
                else:
                    url = self._ask_url(known)
                    self._request(
                        "channel add", name=self.name, url=url, listen=True, replace=bool(old)
                    )
                return self._await_listener(known)
            except WakefulError as error:
                if (
                    error.code not in ("listener_refused", "channel_invalid")
                    or error.field == "name"
                    or "extra" in error.params  # No other token would mend that.
                ):
                    raise
                if not old and self._find():
                    self._request("channel delete", name=self.name, yes=True)
                if attempt == _TRIES:
                    raise
                _say(f"{paint('error:')} {plain(error.message)}", as_it_is=True)
                if old and not _agrees(_REPLACE):
                    raise

    def _ask_url(self, service: ChatService) -> str:
        self._say_once("".join(f"\n  {n}. {it}" for n, it in enumerate(service.steps, 1)) + "\n")
        answers = {
            it.key: read_secret(f"{it.label} (not shown): ")
            if it.is_secret
            else ask(f"{it.label}: ")
            for it in service.asks
        }
        return service.url(answers, self._server)

    def _await_listener(self, service: ChatService) -> Data:
        _say(f"Connecting to {service.name} ...")
        channel = next(it for it in self._watch() if it["listener"]["state"] == "listening")
        _say(f"{service.name} has accepted it. The channel {self.name} listens.\n")
        return channel

    def _pair(self, channel: Data) -> Data:
        service = chat_service_of(channel["url"])
        while True:
            given = self._request("channel pair", name=self.name)
            _say(f"Your code: {paint(given['code'], '1')}", as_it_is=True)
            _say("\n".join(filter(None, [given["link"], service.pairing if service else None])))
            _say("Waiting for the code ...")
            channel = next(it for it in self._watch() if it["pairing"] != "open")
            if channel["pairing"] == "used":
                _say(f"Paired. Allowed: {', '.join(channel['allowFrom'])}\n")
                return channel
            if not _agrees("The code has expired. Make another?"):
                raise WakefulError("not_confirmed", "Nobody was paired.")

    def _offer_default(self, *, usually: bool) -> None:
        now = self._request("settings show")["settings"]["defaultDeliver"] or []
        instead = f", in place of {', '.join(now)}" if now else ""
        question = f"Send results here unless a task says otherwise{instead}?"
        if self.name not in now and _agrees(question, usually=usually):
            for line in warnings(self._request("settings update", defaultDeliver=[self.name])):
                _say(line, as_it_is=True)

    def _await_answer(self) -> None:
        earlier = {it["id"] for it in self._answers()}
        _say("Now say something to the bot. Waiting for its answer (Ctrl-C skips this) ...")
        with suppress(KeyboardInterrupt):
            for _ in self._watch():
                for answer in (it for it in self._answers() if it["id"] not in earlier):
                    if why := self._request("run get", id=answer["runId"])["run"]["error"]:
                        self._say_once(f"The model did not answer: {why['message']}")
                    elif answer["status"] == "sent":
                        _say("It has answered. Send /help in the chat to see what else it does.\n")
                        return
                    elif answer["reason"]:
                        self._say_once(f"The answer was not sent: {answer['reason']['message']}")

    def _answers(self) -> list[Data]:
        sent = self._request("delivery list", channel=self.name)["items"]
        return [it for it in sent if it["kind"] == "reply" and it["runId"]]

    def _watch(self) -> Iterator[Data]:
        """The channel, again and again. Whatever keeps it silent meanwhile is said."""
        while True:
            channel = self._request("channel get", name=self.name)["channel"]
            if (listener := channel["listener"]) is None:
                raise WakefulError("channel_not_listening", f"{self.name} no longer listens.")
            if listener["state"] == "refused":
                raise WakefulError("listener_refused", "{why}", why=listener["trouble"]["message"])
            if listener["state"] in ("down", "deaf"):
                self._say_once(f"{listener['trouble']['message']} Still trying; Ctrl-C stops.")
            if listener["warning"]:
                self._say_once(listener["warning"])
            for it in channel["ignored"]:
                self._say_once(f"Ignored a message: {it['sender']} {it['why']}.")
            yield channel
            time.sleep(_POLL)

    def _find(self) -> Data | None:
        try:
            return dict(self._request("channel get", name=self.name)["channel"])
        except WakefulError as error:
            if error.code != "channel_not_found":
                raise
            return None

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            _say(text)

    def _request(self, name: str, /, **fields: object) -> Data:
        return client.request(command := self._commands[name], complete(command, fields))

    def _run(self, name: str) -> None:
        reply = perform(Invocation(command=self._commands[name], fields={}, as_json=False))
        for line in warnings(reply):
            _say(line, as_it_is=True)


def _agrees(question: str, *, usually: bool = True) -> bool:
    answer = ask(f"{question} [{'Y/n' if usually else 'y/N'}] ")
    return meaning_of(answer) == "yes" if answer else usually


def _say(text: str, *, as_it_is: bool = False) -> None:
    print(text if as_it_is else plain(text), file=sys.stderr)

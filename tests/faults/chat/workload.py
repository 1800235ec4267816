"""What people say and tap, in an order that follows from a seed. Each has a number of its own."""

import queue
import random
import re
import threading
import time
from dataclasses import dataclass

from tests.support.host import eventually
from tests.support.model_server import call, report, text

# In every twenty.
_OWNERS = (
    *["message"] * 6, *["reply"] * 2, *["command"] * 2, *["second tap"] * 2,
    *["answer", "approve", "retry", "snooze"] * 2,
)  # fmt: skip
# On top of every twenty.
_NOISE = ("repeat", "repeat", "stranger's message", "stranger's tap")
BUTTONS = {"answer": "Red", "approve": "Approve", "retry": "Retry", "snooze": "Snooze 1 day"}
_FAILS_ONCE = "echo {0} >> witness; echo {0}; test $(grep -c {0} witness) -gt 1"
_GAP = 0.03
_OF_A_RUN = "The news|Painted|Answer to"
_RECENT = 400  # Slack's history hides a new reply to a much older message.


@dataclass
class Deed:
    kind: str
    service: str
    word: str
    """It is in the message, or in the name of the task that it is about. No other has it."""
    subject: str | None = None
    """The task."""


def plan(dice, count, services):
    kinds = [_OWNERS[n * 7 % len(_OWNERS)] for n in range(count)]
    kinds += [_NOISE[n % len(_NOISE)] for n in range(count * len(_NOISE) // len(_OWNERS))]
    dice.shuffle(kinds)
    return [Deed(kind, dice.choice(services), f"w{n:05}") for n, kind in enumerate(kinds)]


def words_in(words):
    return re.findall(r"\bw\d{5}\b", words)


def asked_about(words):
    """Not those in the message that it replies to, which the model is also given."""
    return re.findall(r"Tell me about (w\d{5})", words)


class Workload:
    def __init__(self, seed, count, host, model, servers, config):
        self._host, self._model, self._dice = host, model, random.Random(seed)
        self.servers = {it.label: it for it in servers}
        self.deeds = plan(self._dice, count, list(self.servers))
        self.host_is_up = threading.Event()
        self.given = []
        """Each deed as it was done, with its id and a way to tell whether it is acknowledged."""
        self._due, self._allowed = queue.Queue(), 0
        self._tapped = {name: [] for name in self.servers}
        self._posts = {}
        host.configure(config + model.config())
        (host.workspace / "witness").touch()
        model.default = self._reply

    def begin(self):
        """Put the messages in place that are to be tapped, or replied to."""
        host = self._host.start()
        for name, server in self.servers.items():
            people = {"listen": True, "allowFrom": [server.owner]}
            host.call("channel add", name=name, url=server.url(), **people)
            host.call("channel add", name=f"{name}-team", url=server.url("group"), **people)
            news = host.add(f"news-{name}", prompt="Find the news", deliver=[name])
            for _ in range(3):
                host.run_now(news)
        for deed in self.deeds:
            self._prepare(deed)
        for deed in self.deeds:
            if deed.kind in (*BUTTONS, "stranger's tap"):
                self._posts[deed.word] = self.servers[deed.service].post_with(deed.word, 120)
        eventually(lambda: self.servers["slack"].sockets)
        self.host_is_up.set()
        threading.Thread(target=self._talk, daemon=True).start()

    def go_on_to(self, share):
        """Let people do this share of it all, whether or not the host is up."""
        until = round(share * len(self.deeds))
        for deed in self.deeds[self._allowed : until]:
            self._due.put(deed)
        self._allowed = max(until, self._allowed)

    def until_quiet(self):
        self._due.join()

    def lost_taps(self):
        """Those that the service gave up, and for which it showed the person an error."""
        latest = {it.word: (it, is_taken) for it, _, is_taken in self.given}
        return [
            it
            for it, is_taken in latest.values()
            if it.kind in (*BUTTONS, "second tap")
            and not (self.servers[it.service].keeps_taps or is_taken())
        ]

    def tap_again(self):
        for deed in self.lost_taps():
            self._due.put(deed)

    def _prepare(self, deed):
        word, name = deed.word, deed.service
        draft = {"script": f"echo Draft {word}", "hold": "always", "reviewVia": name}
        draft["deliver"] = [f"{name}-team"]
        choices = {
            "command": {"script": "true"},
            "answer": {"prompt": f"Ask about {word}"},
            "approve": draft,
            "stranger's tap": draft,
            "retry": {"script": _FAILS_ONCE.format(word)},
            "snooze": {"script": f"echo {word}; false"},
        }.get(deed.kind)
        if choices:
            deed.subject = self._host.add(word, **{"every": "300d", "deliver": [name]} | choices,
                                          startAt="2099-01-01T00:00:00Z")  # fmt: skip
        if choices and deed.kind != "command":
            self._host.run_now(deed.subject, wait=False)

    def _talk(self):
        while True:
            deed = self._due.get()
            server = self.servers[deed.service]
            with server.changed:
                if self._do(deed, server):
                    self.given.append((deed, *server.latest()))
            time.sleep(self._dice.uniform(0, 2 * _GAP))
            self._due.task_done()

    def _do(self, deed, server):
        """False if it is nothing new."""
        word, tapped = deed.word, self._tapped[deed.service]
        if deed.kind == "second tap" and not tapped:
            deed.kind = "message"
        match deed.kind:
            case "message":
                server.say(f"Tell me about {word}")
            case "reply":
                recent = [it for it in server.posts[-_RECENT:] if re.search(_OF_A_RUN, it.text)]
                server.say(f"Tell me about {word}", reply_to=self._dice.choice(recent))
            case "command":
                server.say(f"!pause {word}")
            case "second tap":
                server.tap(*self._dice.choice(tapped[-3:]))
            case "stranger's message":
                server.say(f"Tell me about {word}", by=server.other, chat="group", mention=True)
            case "stranger's tap":
                server.tap(self._posts[word], "Approve", by=server.other)
            case "repeat":
                if any(it.service == deed.service for it, *_ in self.given):
                    server.redeliver()
                return False
            case _:
                tapped.append((self._posts[word], BUTTONS[deed.kind]))
                server.tap(*tapped[-1])
        return True

    def _reply(self, asked):
        if own := asked_about(asked.message):
            return text(f"Answer to {own[-1]}")
        if not (words := words_in(asked.message)):
            return report(output="The news")
        if asked.tool_results:
            return report(output=f"Painted {words[0]}")
        return call("ask", question=f"Which for {words[0]}?", options=["Red", "Blue"])

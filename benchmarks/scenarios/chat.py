"""Talking on Telegram: how soon a message is taken up, and what listening costs."""

import re
import secrets
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

from benchmarks.figure import Figure
from benchmarks.meters import family_memory, idle_cpu
from benchmarks.products.hermes import HermesOnTelegram
from benchmarks.products.nanobot import Nanobot
from benchmarks.products.wakeful import LATER, Wakeful
from tests.support.chats.telegram import TelegramServer
from tests.support.model_server import ModelServer, call, report, text

PEERS = [HermesOnTelegram, Nanobot]
HOMES, MESSAGES, TAPS = 4, 5, 10
BREATH, PAUSE, PAUSES, WATCHED = 0.3, 80, 3, 60
SILENCE = 310
"""Seconds. Wakeful's worker stays for 300 after it has answered in a chat, so it has left."""
FIRST, GOING, PAUSED, SILENT = (
    "the first",
    "in a conversation",
    "after a pause",
    "after a long silence",
)
REQUEST, SIGN, ANSWER = "Message to request", "Sign of life", "Message to answer"
_GOALS = {REQUEST: {"times_less": 2}, SIGN: {"at_most": 100}, ANSWER: {}}
_SIGNS = ("sendChatAction", "setMessageReaction", "sendMessage")


def measure(lab):
    taken = defaultdict(lambda: defaultdict(list))

    def speak_to(talks, when):
        for talk in talks:
            for what, spent in talk.say().items():
                taken[what, when][talk.product.name].append(spent)

    with ExitStack() as running:
        kinds = [Wakeful, *PEERS]
        talks = [_start(lab, kind, running) for kind in kinds * (1 if lab.is_quick else HOMES)]
        for talk in talks:
            talk.telegram.until(lambda it=talk.telegram: it.polls_held, timeout=180)
        time.sleep(3)  # Some go on loading after their first poll.
        speak_to(talks, FIRST)
        speak_to(talks * MESSAGES, GOING)
        at_rest, chatty, silent = [], talks[: len(kinds)], talks[len(kinds) :]
        ends = time.time() + SILENCE
        taps = _taps(chatty[0])
        if silent:
            for number in range(PAUSES):
                time.sleep(PAUSE - WATCHED)
                cpu = _of_each(silent, lambda pid: idle_cpu(pid, WATCHED))
                if number == 0:
                    memory = _of_each(silent, family_memory)
                    at_rest.append(Figure.of(f"Memory {PAUSED}", "MiB", memory, times_less=2))
                speak_to(chatty, PAUSED)
            time.sleep(max(ends - time.time(), 0))
            memory = _of_each(silent, family_memory)
            at_rest.append(Figure.of(f"Memory {SILENT}", "MiB", memory, times_less=2))
            at_rest.append(Figure.of("Idle CPU in a minute, listening", "ms", cpu))
            speak_to(silent, SILENT)
        for talk in talks:
            talk.product.close()
            talk.confirm_answered_once()
    timed = [
        Figure.of(f"{what}, {when}", "ms", taken[what, when], **goal)
        for what, goal in _GOALS.items()
        for when in (GOING, PAUSED, SILENT, FIRST)
        if (what, when) in taken
    ]
    return [*timed, *taps, *at_rest]


@dataclass
class _Talk:
    """One product in one home, with a bot and a model of its own."""

    product: object
    telegram: TelegramServer
    model: ModelServer
    said: list[str] = field(default_factory=list)

    def say(self):
        """Send a message and wait for its answer. Gives the milliseconds to each step."""
        self.said.append(word := _new_word())
        began = self.telegram.said_at[self.telegram.say(f"Tell me about {word}")]
        answer = self.telegram.post_with(f"Answer to {word}", timeout=90)
        time.sleep(BREATH)  # What it does after answering must not slow the next product.
        sign = next(it for it in self.telegram.calls if it.at > began and it.method in _SIGNS)
        moments = {REQUEST: self.requests_for(word)[0].at, SIGN: sign.at, ANSWER: answer.at}
        return {what: (at - began) * 1000 for what, at in moments.items()}

    def requests_for(self, word):
        return [it for it in self.model.requests if _word_of(it) == word]

    def confirm_answered_once(self):
        for word in self.said:
            answers = [it for it in self.telegram.posts if f"Answer to {word}" in it.text]
            counts = len(self.requests_for(word)), len(answers)
            assert counts == (1, 1), f"{self.product.name}: {counts} requests and answers"


def _start(lab, kind, running):
    telegram, model = running.enter_context(TelegramServer()), running.enter_context(ModelServer())
    model.default = lambda it: text(f"Answer to {word}" if (word := _word_of(it)) else "Nothing")
    product = running.enter_context(lab.new(kind, model))
    product.listen_on(telegram)
    return _Talk(product, telegram, model)


def _new_word():
    return f"word{secrets.token_hex(4)}"


def _word_of(request):
    """None for a request of the product's own, such as for a title or a review."""
    found = re.findall(r"Tell me about (word[0-9a-f]{8})", request.user_messages[-1])
    return found[-1] if found and request.tools else None


def _taps(talk):
    """A scheduled task asks, and its question is answered with a button."""
    wakeful, telegram, model = talk.product, talk.telegram, talk.model
    noticed, resumed = [], []
    task = wakeful.add("ask", prompt="Paint it", deliver=["me"], **LATER)
    for number in range(1, TAPS + 1):
        question, result = _new_word(), _new_word()
        model.script(call("ask", question=question, options=["Red", "Blue"]), report(output=result))
        wakeful.run_now(task, wait=False)
        post = telegram.post_with(question)
        time.sleep(BREATH)
        asked, began = len(model.requests), telegram.said_at[telegram.tap(post, "Blue")]
        telegram.post_with(result)
        [request], notices = model.requests[asked:], telegram.called("answerCallbackQuery")
        assert ("Blue" in request.tool_results[-1], len(notices)) == (True, number)
        noticed.append((notices[-1].at - began) * 1000)
        resumed.append((request.at - began) * 1000)
    return [
        Figure("Tap to its notice", "ms", noticed, at_most=100),
        Figure("Tap to the run's next request", "ms", resumed),
    ]


def _of_each(talks, meter):
    """All at once, by product."""
    found = defaultdict(list)
    with ThreadPoolExecutor(len(talks)) as pool:
        values = pool.map(meter, [it.product.process.pid for it in talks])
        for talk, value in zip(talks, values, strict=True):
            found[talk.product.name].append(value)
    return found

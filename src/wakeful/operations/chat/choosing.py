"""Which choice a tap or a word stands for. Each is carried out once, and needs no model."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from wakeful.delivery.buttons import Choice, choices_on
from wakeful.delivery.questions import open_question
from wakeful.delivery.routes import Routes
from wakeful.domain.delivery import Delivery
from wakeful.domain.times import parse_time, say_time
from wakeful.engine.transitions.restore import restored_at
from wakeful.errors import WakefulError
from wakeful.ledger.tables.chats import Tapped
from wakeful.operations.chat.actions import Actions, say_closed_question
from wakeful.operations.chat.hearing import Hearing

_DRESS = " \t\n`*_\"'.!。！"  # noqa: RUF001
_LOOK_BACK = 20
_SKEW = timedelta(seconds=5)  # Clocks differ, and a receipt comes after its message is shown.
_SETTLE_IT = ("answer", "approve", "reject")
_NEED_NO_PROOF = ("answer", "remind")
_RESTORED = (
    "Wakeful was restored from a backup on {when}, and cannot know whether this was decided "
    "before that. Nothing was done now. To go ahead, choose it again."
)


@dataclass
class Choosing:
    routes: Routes
    actions: Actions

    def take_tap(self, it: Hearing, value: str) -> None:
        about, key = it.about, value.partition(" ")[2]
        choices = self._choices(it, about) if about else []
        choice = next((one for one in choices if one.key == key), None)
        if about and choice:
            if not self._choose(it, about, choice):
                return
        elif about and about.kind == "question":
            it.say(say_closed_question(it, about))
        elif about and (earlier := it.tx.taps.get(about.id, key)):
            _say_done(it, earlier)
        else:
            it.say("That button is no longer in use here, so nothing was done.")
        it.is_spent = choice is None or choice.action in _SETTLE_IT or len(choices) == 1

    def take_words(self, it: Hearing) -> bool:
        """False if the message is no choice, no answer to a question and no edit of a draft."""
        recent = _sent_before(it)
        if (about := it.about or next(recent, None)) is None or not (text := it.heard.text.strip()):
            return False
        edited = self._being_edited(it, about)
        about = edited or about  # After Edit, "approve" is a change of mind and not the new text.
        if choice := self._spoken(it, about, text):
            others = (
                one for one in recent if one.kind in ("draft", "question") and one.id != about.id
            )
            if any(self.actions.is_open(it, one) and self._spoken(it, one, text) for one in others):
                it.say("Several messages wait for that. Reply to the one that you mean.")
            else:
                self._choose(it, about, choice)
        elif edited:
            it.require_proof()
            self.actions.revise(it, edited)
        elif about.kind == "draft" and (first := self._spoken(it, about, text.splitlines()[0])):
            # What follows may be a signature, or a condition. The agent could decide nothing.
            it.say(f"Nothing was done, since more follows `{first.word}`. Send that word alone.")
        else:
            return self.take_answer(it)
        return True

    def take_answer(self, it: Hearing) -> bool:
        """False unless it replies to a question."""
        if it.about is None or it.about.kind != "question":
            return False
        if open_question(it.tx, it.about) is None:
            it.say(say_closed_question(it, it.about))
        else:
            it.say(self.actions.answer(it, it.about, it.heard.text))
        return True

    def _choices(self, it: Hearing, about: Delivery) -> list[Choice]:
        # An unproven sender's word is known for what it is, so that they are told why it fails.
        is_owner = it.is_owner or not it.heard.is_proven
        return choices_on(it.tx, self.routes, about, is_owner=is_owner)

    def _spoken(self, it: Hearing, about: Delivery, text: str) -> Choice | None:
        words, choices = _plain(text), self._choices(it, about)
        if about.kind == "question":  # A reply is the answer as it stands, whatever it says.
            spelled = (one for one in choices if words in (one.word, _plain(one.label)))
            return None if it.about else next(spelled, None)
        # A check's refusals can change after its alert, so there the host has to be named.
        allows = [one for one in choices if one.action == "allow" and about.run_id]
        for one in choices:
            if words in (one.word, one.label.casefold()) or (words, [one]) == ("allow", allows):
                return one
            if one.word == "snooze" and words.startswith("snooze "):
                when = re.sub(r"^snooze (for |until )?", "", words)
                for spelling in (f"in {when}", when):
                    with suppress(WakefulError):  # Anything freer is for the agent.
                        until = parse_time(spelling, it.channel.tz, it.now)
                        return replace(one, detail=until.isoformat())
        return None

    def _being_edited(self, it: Hearing, prompt: Delivery) -> Delivery | None:
        """The draft whose Edit was answered with `prompt`, if they may still edit it."""
        request = it.tx.deliveries.get(it.tx.chats.tapped_for(prompt.id, "edit") or "")
        if (
            request
            and self._choices(it, request)
            and (it.about or self.actions.is_open(it, request))
        ):
            return request
        return None

    def _choose(self, it: Hearing, about: Delivery, choice: Choice) -> bool:
        """False if it has to be chosen again."""
        if choice.action not in _NEED_NO_PROOF:
            it.require_proof()
        earlier = it.tx.taps.get(about.id, choice.key)
        if earlier and choice.action != "edit":
            _say_done(it, earlier)
            return True
        if (restored := restored_at(it.tx)) and about.created_at <= restored:
            warned = f"{choice.key} after {restored.isoformat()}"
            if choice.action != "edit" and not it.tx.taps.get(about.id, warned):
                warning = it.say(_RESTORED.format(when=say_time(restored, it.channel.tz)))
                it.tx.taps.note(about.id, warned, Tapped(it.now, warning.id, warning.text))
                return False
        answer = it.say(self.actions.do(it, about, choice))
        it.tx.taps.note(about.id, choice.key, Tapped(it.now, answer.id, answer.text))
        return True


def _sent_before(it: Hearing) -> Iterator[Delivery]:
    """What words that reply to nothing can be about: this chat's messages, the last one first."""
    if it.about or it.heard.replies_to:  # It may be to somebody else's message.
        return
    recent = it.tx.deliveries.sent_to(it.channel.name, _LOOK_BACK)
    for sent in sorted(recent, key=lambda one: one.updated_at, reverse=True):
        task = None if sent.place else it.tx.tasks.get(sent.task_id or "")
        place = task.spec.place_on(sent.channel) if task else sent.place
        if place.chat == it.heard.place.chat if place else it.channel.is_home_of(it.heard):
            if sent.updated_at > it.heard.at + _SKEW:
                return
            yield sent


def _plain(text: str) -> str:
    return " ".join(text.strip(_DRESS).lstrip("/").casefold().split())


def _say_done(it: Hearing, earlier: Tapped) -> None:
    it.say(f"That was already done, on {say_time(earlier.at, it.channel.tz)}. {earlier.said}")

"""What an allowed person's message means."""

from dataclasses import dataclass

from wakeful.delivery.questions import open_question, quoted
from wakeful.operations.chat.choosing import Choosing
from wakeful.operations.chat.hearing import Hearing
from wakeful.operations.chat.slash_commands import SlashCommands
from wakeful.operations.chat.talking import Talking
from wakeful.operations.chat.voice import Spoken

_LONGEST_ECHO = 1000


@dataclass
class Responder:
    choosing: Choosing
    slash_commands: SlashCommands
    talking: Talking

    def respond(self, it: Hearing, spoken: Spoken | None = None) -> None:
        heard = it.heard
        has_words = bool(heard.text.strip() or heard.quoted.strip() or spoken)
        if any(file.kind != "voice" for file in heard.files):
            it.say("Photos and files do not reach the agent." + " Your words do." * has_words)
        elif not (has_words or heard.tap):
            it.say("That holds no text that Wakeful can read.")
        if heard.tap:
            self.choosing.take_tap(it, heard.tap.value)
        elif spoken:
            self._take_spoken(it, spoken)
        elif has_words and not (self.slash_commands.take(it) or self.choosing.take_words(it)):
            self.talking.talk(it)

    def _take_spoken(self, it: Hearing, spoken: Spoken) -> None:
        """It may be misheard, so it is shown back, and is never a command or a button's word."""
        if spoken.trouble:
            why = f" {spoken.trouble}" * it.is_owner
            it.say(f"That voice note was not transcribed, so nothing was done.{why}")
            return
        cut = "…" * (len(spoken.words) > _LONGEST_ECHO)
        it.say(f"Heard:\n{quoted(spoken.words[:_LONGEST_ECHO] + cut)}")
        it.heard = it.heard.model_copy(update={"text": f"{it.heard.text}\n{spoken.words}".strip()})
        if it.about and (asked := open_question(it.tx, it.about)) and asked.only_options:
            it.say("A voice note gives no permission. Choose an option, or write it.")
        elif not self.choosing.take_answer(it):
            self.talking.talk(it)

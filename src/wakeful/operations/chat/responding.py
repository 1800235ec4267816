"""What an allowed person's message means."""

from dataclasses import dataclass

from wakeful.operations.chat.choosing import Choosing
from wakeful.operations.chat.hearing import Hearing
from wakeful.operations.chat.slash_commands import SlashCommands
from wakeful.operations.chat.talking import Talking


@dataclass
class Responder:
    choosing: Choosing
    slash_commands: SlashCommands
    talking: Talking

    def respond(self, it: Hearing) -> None:
        if it.heard.tap:
            self.choosing.take_tap(it, it.heard.tap.value)
        elif not (it.heard.text.strip() or it.heard.quoted.strip()):
            it.say("That holds no text that Wakeful can read.")
        elif not (self.slash_commands.take(it) or self.choosing.take_words(it)):
            self.talking.talk(it)

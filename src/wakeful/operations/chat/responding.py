"""What an allowed person's message means."""

from dataclasses import dataclass

from wakeful.operations.chat.hearing import Hearing
from wakeful.operations.chat.talking import Talking


@dataclass
class Responder:
    talking: Talking

    def respond(self, it: Hearing) -> None:
        if it.heard.text.strip() or it.heard.quoted.strip():
            self.talking.talk(it)
        else:
            it.say("That holds no text that Wakeful can read.")

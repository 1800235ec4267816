"""Notices an auto-responder that has none of the usual marks, and would answer us for ever."""

from collections import deque
from datetime import datetime, timedelta

from wakeful.channels.chat.mail import threads
from wakeful.domain.chat import Heard

_MOST_ALIKE = 4
_WITHIN = timedelta(hours=1)
_LONGEST_WORD = 24
"""In bytes. People do say "approve" or "snooze until 17:00" many times over."""


class Echoes:
    def __init__(self) -> None:
        self._recent: deque[tuple[int, datetime]] = deque(maxlen=200)

    def is_one(self, heard: Heard) -> bool:
        """Each mail is shown to it once."""
        if len(heard.text.encode()) <= _LONGEST_WORD:
            return False
        subject = threads.answered(heard.place)[1]
        said = hash((heard.sender, heard.is_proven, subject, heard.text))
        alike = sum(it == said and heard.at - at < _WITHIN for it, at in self._recent)
        self._recent.append((said, heard.at))
        return alike >= _MOST_ALIKE

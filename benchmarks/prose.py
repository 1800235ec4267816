"""Varied English, the same on every run: sentences of Python's manual, with names and figures.

Real sentences give the search index its usual shape, of a few very common words and many rare ones.
"""

import re
from pydoc_data.topics import topics
from random import Random

_SENTENCES = re.findall(
    r"[A-Z][a-z]+ [\w ,'-]{30,200}\.", " ".join(" ".join(topics.values()).split())
)
_SYLLABLES = [first + second for first in "bdfghklmnprstvz" for second in "aeiou"]


class Prose(Random):
    def __init__(self):
        super().__init__(0)

    def name(self):
        return "".join(self.choices(_SYLLABLES, k=3)).title()

    def sentences(self, count):
        return " ".join(self.choices(_SENTENCES, k=count))

    def fact(self):
        return f"{self.name()} noted in ticket {self.randrange(10**6)}: {self.sentences(1)}"

    def message(self):
        """Most are short, and a few run to pages."""
        return f"{self.sentences(min(int(self.paretovariate(1.5)), 60))} {self.fact()}"

"""The manual, as a Markdown parser and a shell read it."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
_MARKDOWN = MarkdownIt().enable("table")


@dataclass
class Page:
    path: Path

    def __str__(self):
        return self.path.name

    @cached_property
    def tokens(self):
        return _MARKDOWN.parse(self.path.read_text())

    def blocks(self, language):
        return [it.content for it in self.tokens if it.type == "fence" and it.info == language]

    def inline(self, kind):
        return [child for it in self.tokens for child in it.children or () if child.type == kind]

    @property
    def commands(self):
        """Of the `sh` blocks, in order."""
        lines = "".join(self.blocks("sh")).replace("\\\n", "").splitlines()
        return [line for line in lines if line.strip()]

    @property
    def links(self):
        hrefs = [it.attrs["href"] for it in self.inline("link_open")]
        return hrefs + [it.attrs["src"] for it in self.inline("image")]

    @cached_property
    def anchors(self):
        """As GitHub makes them."""
        opened = [n for n, it in enumerate(self.tokens) if it.type == "heading_open"]
        titles = [self.tokens[n + 1].content.lower() for n in opened]
        return {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}


PAGES = [
    Page(path)
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))
]


def wakeful_calls(line):
    """The arguments of each `wakeful` that a line of shell starts, also within "$(…)"."""
    for inner in re.findall(r'"\$\((.*?)\)"', line):
        yield from wakeful_calls(inner)
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands = [[]]
    for word in lexer:
        if word and set(word) <= set(lexer.punctuation_chars):
            commands.append([])
        else:
            commands[-1].append(word)
    for words in commands:
        if words[:3] == ["docker", "compose", "exec"]:
            words = words[4:]
        if words[:1] == ["wakeful"]:
            yield words[1:]

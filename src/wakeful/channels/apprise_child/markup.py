"""Showing a text in a service's own markup, so that nothing in it acts as markup by accident.

The text may be a model's Markdown or a script's output. A full Markdown parser would eat the marks
in `__init__.py` and `2*3*4`, so only those marks count that are seldom anything else.
"""

import html
import re
from dataclasses import dataclass

FENCE = "```"
_FENCE_LINE = re.compile(r"^ {0,3}```[\w+#.-]*[ \t\r]*(?:\n|\Z)", re.MULTILINE)
_MARKS = re.compile(
    r"^\#{1,6}[ ](?P<heading>[^\r\n]+)"
    r"|(?<!`)`(?P<code>[^`\n]+)`(?!`)"
    r"|(?<![a-z0-9*/])\*\*(?P<bold>[^\s*](?:[^*\n]*[^\s*])?)\*\*(?![a-z0-9*/])"
    r"|\[(?P<label>[^][\n]+)\]\((?P<url>https?://[^\s()<>|\"\u200b]+)\)",
    re.MULTILINE | re.IGNORECASE,
)
_MENTION = re.compile(
    r"@(?=everyone|here|&\d|所有人)"  # Discord acts on these even inside a word.
    r"|(?<![a-z0-9])@(?=[*_]*(?:all|channel|group|room|stream|topic)(?![a-z0-9]))"
    r"|<(?=[!@]|at\b|users/)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Markup:
    """Templates for a service that wants &, < and > escaped."""

    bold: str = "<b>{}</b>"
    code: str = "<code>{}</code>"
    block: str = "<pre>{}</pre>"
    link: str = '<a href="{url}">{label}</a>'
    line_break: str = "\n"

    def __call__(self, text: str) -> str:
        stretches = _FENCE_LINE.split(html.escape(text, quote=False))
        return "".join(
            self._block(stretch) if number % 2 else self._prose(stretch)
            for number, stretch in enumerate(stretches)
        )

    def _block(self, code: str) -> str:
        return self.block.format(code.rstrip()) + "\n" if code.strip() else ""

    def _prose(self, text: str) -> str:
        return _MARKS.sub(self._mark, text).replace("\n", self.line_break)

    def _mark(self, found: re.Match[str]) -> str:
        if found["url"]:
            return self.link.format(url=found["url"], label=found["label"])
        if found["code"]:
            return self.code.format(found["code"])
        # Telegram allows no code inside bold, and Slack no bold inside bold.
        plain = Markup(bold="{}", code="`{}`", link=self.link)
        return self.bold.format(_MARKS.sub(plain._mark, found["heading"] or found["bold"]))


HTML = Markup(line_break="<br>\n")
TELEGRAM = Markup()
SLACK = Markup(bold="*{}*", code="`{}`", block="```\n{}\n```", link="<{url}|{label}>")


def defuse_mentions(text: str) -> str:
    """A space of no width after the @ or < keeps a mention readable, and rings nobody."""
    return _MENTION.sub("\\g<0>\u200b", text)


def ends_in_code(text: str) -> bool:
    return len(_FENCE_LINE.findall(text)) % 2 == 1

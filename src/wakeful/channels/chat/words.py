"""What the words of a message mean on several services."""

import re

from wakeful.domain.chat import COMMANDS

CODE = r"```.*?```|`[^`\n]+`"

_COMMAND = re.compile(rf"[!/](?:{'|'.join(COMMANDS)})(?!\S)", re.IGNORECASE)


def is_command(text: str) -> bool:
    """Only one of ours: in a group, the others are for other bots."""
    return bool(_COMMAND.match(text))


def split_quotes(text: str, line_mark: str, rest_mark: str = "(?!)") -> tuple[str, str]:
    """The sender's own lines, and those in block quotes.

    The marks are patterns. One begins a quoted line, and the other, if any, all that follows.
    """
    quotes: list[str] = []

    def take(found: re.Match[str]) -> str:
        if not found.lastgroup:
            return found[0]
        quotes.append(re.sub(f"\n{line_mark}", "\n", found[found.lastgroup]))
        return ""

    line = rf"{line_mark}(?P<line>(?:{CODE}|[^\n])*)\n?"  # With any code that begins in it.
    pattern = rf"{CODE}|^ *{rest_mark}(?P<rest>.*)|^ *{line}"
    return re.sub(pattern, take, text, flags=re.M | re.S), "\n".join(quotes)

"""Markdown with YAML front matter, read so that every value stays the text that was typed.

YAML would make 480 of `08:00` and false of `no`, keep the last of two keys, and expand aliases
without end. So only its parser is used, and the values are built here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from wakeful.errors import msg

Value = str | list["Value"] | dict[str, "Value"]

_DEEPEST = 6
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)
# No YAML value starts with these, and the commonest cron expressions do.
_BARE_CRON = re.compile(r"^(cron *:[ \t]+)([*@][^#'\n]*)", re.MULTILINE | re.IGNORECASE)
_COMMENT = re.compile(r"[ \t]*(#[^\n]*)")


class Malformed(Exception):
    def __init__(self, line: int, why: str) -> None:
        self.line, self.why = line, why


@dataclass(frozen=True)
class Setting:
    key: str
    value: Value | None
    """None if it is left empty."""
    line: int
    comment: str
    """The comments after its unquoted values, one a line. They may be meant as part of them."""


def split(text: str) -> tuple[list[Setting], str] | None:
    """The settings and the body, or None if the text has no front matter."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not (opening := _OPENING.match(text)):
        return None
    first = opening[0].count("\n") + 1
    if not (closing := _CLOSING.search(text, opening.end())):
        raise Malformed(first - 1, "The front matter is never closed. End it with a line of ---.")
    head = _BARE_CRON.sub(r"\1'\2' ", text[opening.end() : closing.start()])
    try:
        return list(_Reader(head, first).settings()), text[closing.end() :]
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "scanning" in (error.context or "") else error.problem_mark
        raise Malformed(
            first + (mark.line if mark else 0),
            msg(
                "This is not YAML ({problem}). Write `key: value`, indent with spaces, and put a "
                "value that has `: ` in it, or starts with a symbol, in 'single quotes'.",
                problem=error.problem,
            ),
        ) from None
    except yaml.reader.ReaderError as error:
        line = first + head.count("\n", 0, max(0, head.find(chr(error.character))))
        raise Malformed(line, "Remove the control character.") from None


class _Reader:
    def __init__(self, head: str, first_line: int) -> None:
        self._head, self._first_line = head, first_line
        self._events = yaml.parse(head, _LOADER)
        self._comment = ""

    def settings(self) -> Iterator[Setting]:
        for event in self._events:
            if isinstance(event, yaml.MappingStartEvent):
                for key, line, start in self._pairs():
                    self._comment = ""
                    value = self._value(start, 1)
                    is_bare = isinstance(start, yaml.ScalarEvent) and not start.style
                    is_empty = is_bare and value in ("", "null", "Null", "NULL")
                    yield Setting(key, None if is_empty else value, line, self._comment)
            elif isinstance(event, yaml.NodeEvent):
                raise Malformed(self._line(event), "Write each line as `key: value`.")

    def _pairs(self) -> Iterator[tuple[str, int, yaml.Event]]:
        seen = set()
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                why = msg("A key must be a word. Put the value in 'single quotes'.")
                raise Malformed(self._line(key), why)
            if key.value in seen:
                why = msg("{key} is given twice. Keep one.", key=key.value[:100])
                raise Malformed(self._line(key), why)
            seen.add(key.value)
            yield key.value, self._line(key), next(self._events)

    def _value(self, event: yaml.Event, depth: int) -> Value:
        if getattr(event, "anchor", None) or getattr(event, "tag", None):
            why = msg("Anchors, aliases and tags are not read. Put the value in 'single quotes'.")
            raise Malformed(self._line(event), why)
        if isinstance(event, yaml.ScalarEvent):
            end = None if event.style else event.end_mark
            if end and (comment := _COMMENT.match(self._head, end.index)):
                self._comment += f"{comment[1]}\n"
            return event.value
        if depth == _DEEPEST:
            why = msg("This is nested over {most} levels deep.", most=_DEEPEST)
            raise Malformed(self._line(event), why)
        if isinstance(event, yaml.MappingStartEvent):
            return {key: self._value(start, depth + 1) for key, _, start in self._pairs()}
        items = []
        while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
            items.append(self._value(item, depth + 1))
        return items

    def _line(self, event: yaml.Event) -> int:
        return self._first_line + (event.start_mark.line if event.start_mark else 0)

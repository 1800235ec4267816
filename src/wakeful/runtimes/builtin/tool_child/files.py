"""Reading, writing and editing one file."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from wakeful.runtimes.builtin.tool_child.bounds import permitted

PAGE = 16_000
"""Characters. Less than the host lets through, so that a page arrives whole."""
LONGEST_LINE = 1024 * 1024
LARGEST_EDIT = 16 * 1024 * 1024
SNIFF = 8192


def read_file(path: str, offset: int) -> Iterator[str]:
    room = PAGE
    number = 0
    for number, line in enumerate(lines_of(_regular(path)), 1):
        if number < offset:
            continue
        # Pages hold whole lines: the host could not mask a secret that was cut in two here.
        room -= len(line) + 1
        if room < 0 and number > offset:
            yield f"[The file goes on: read it with offset={number}]"
            return
        yield line
    if offset > max(number, 1):
        raise ValueError(f"{path} ends at line {number}.")


def write_file(path: str, content: str) -> Iterator[str]:
    file, data = _regular(path, write=True), content.encode()
    file.parent.mkdir(parents=True, exist_ok=True)
    yield f"Wrote {file.write_bytes(data)} bytes to {path}."


def edit_file(path: str, old: str, new: str) -> Iterator[str]:
    """Works on bytes, so that all outside the edit stays as it was, a BOM included."""
    file = _regular(path, write=True)
    if not old:
        raise ValueError("`old` is empty. To make a new file, use write_file.")
    if file.stat().st_size > LARGEST_EDIT:
        raise ValueError(f"{path} is over {LARGEST_EDIT >> 20} MiB, too large for edit_file.")
    data = file.read_bytes()
    _refuse_binary(file, data)
    wanted = re.compile(rb"\r?\n".join(map(re.escape, _split_lines(old))))
    found = list(itertools.islice(wanted.finditer(data), 2))
    if not found:
        raise ValueError(f"`old` is not in {path}. Read the file and copy the text exactly.")
    if len(found) > 1:
        raise ValueError(f"`old` is in {path} more than once. Include more of what surrounds it.")
    start, end = found[0].span()
    line_end = re.compile(rb"\r?\n")
    nearby = line_end.search(data, start) or line_end.search(data)
    newline = nearby[0] if nearby else b"\n"
    file.write_bytes(data[:start] + newline.join(_split_lines(new)) + data[end:])
    yield f"Edited {path}."


def lines_of(file: Path) -> Iterator[str]:
    """A text file's lines, in bounded memory."""
    with permitted(file).open("rb") as raw:
        _refuse_binary(file, raw.read(SNIFF))
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        while line := text.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE and not line.endswith("\n"):
                while (rest := text.readline(LONGEST_LINE)) and not rest.endswith("\n"):
                    pass
                line += " [The rest of this line is left out]"
            yield line.removesuffix("\n")


def _regular(path: str, *, write: bool = False) -> Path:
    """Opening a pipe or a device could block for ever, or never reach an end."""
    file = permitted(path, write=write)
    if file.exists() and not file.is_file():
        raise ValueError(f"{path} is {'a folder' if file.is_dir() else 'not a regular file'}.")
    return file


def _refuse_binary(file: Path, start: bytes) -> None:
    if b"\0" in start[:SNIFF]:
        raise ValueError(f"{file} is not UTF-8 text ({file.stat().st_size:,} bytes).")


def _split_lines(text: str) -> list[bytes]:
    return re.split(rb"\r?\n", text.encode())

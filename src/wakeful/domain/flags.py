"""How a refusal names an option, and says which one is at fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from string import Formatter

from wakeful.domain.spec import OPTIONS
from wakeful.errors import Message, Option, WakefulError


def flag(name: str) -> Option:
    given = OPTIONS[name].input if name in OPTIONS else None
    # --trigger-file gives the file's name. The value itself goes by the option's own.
    own = given.flag if given and given.style != "file" else None
    return Option("--" + (own or name).rstrip("_").replace("_", "-"))


@contextmanager
def at_fault(name: str) -> Iterator[None]:
    """Give this field to a refusal from within that has none."""
    try:
        yield
    except WakefulError as error:
        error.field = error.field or name
        raise


def option_at_fault(error: WakefulError) -> str | None:
    """The refusal's field, or else the first option that its message names."""
    by_flag = {flag(name): name for name in reversed(OPTIONS)}
    return error.field or next(filter(None, map(by_flag.get, _flags_in(error.message))), None)


def _flags_in(text: object) -> Iterator[Option]:
    if isinstance(text, Option):
        yield text
    elif isinstance(text, Message):
        for _, blank, _, _ in Formatter().parse(text.template):
            yield from _flags_in(text.params.get(blank or "", Option(blank)))

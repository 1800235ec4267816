"""Apprise returns only True or False, and logs the reason. This hears it, in place of stderr."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_heard: ContextVar[list[str]] = ContextVar("complaints")


class _Listener(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Apprise has a level of its own for spellings that are old but still work.
        if record.name.startswith("apprise") and record.levelno in (logging.WARNING, logging.ERROR):
            _heard.get([]).append(record.getMessage())


def install() -> None:
    logging.basicConfig(handlers=[_Listener()], level=logging.WARNING)
    logging.captureWarnings(True)


@contextmanager
def listening() -> Iterator[list[str]]:
    heard: list[str] = []
    token = _heard.set(heard)
    try:
        yield heard
    finally:
        _heard.reset(token)

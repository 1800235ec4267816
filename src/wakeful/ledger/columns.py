"""Column types that behave the same on SQLite and PostgreSQL."""

import json
from datetime import UTC, datetime

from sqlalchemy import BigInteger, Dialect, ForeignKey, Integer, Text, TypeDecorator

from wakeful.domain.times import MILLISECOND
from wakeful.errors import dump_message, load_message

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# SQLite numbers rows by itself only when the type is spelt INTEGER.
Sequence = BigInteger().with_variant(Integer, "sqlite")


def gone_with(column: str) -> ForeignKey:
    """A key to the row with which this one is deleted."""
    return ForeignKey(column, ondelete="CASCADE")


class Moment(TypeDecorator[datetime]):
    """Milliseconds since 1970, which no session's time zone can shift."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // MILLISECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + value * MILLISECOND


class AnyText(TypeDecorator[str]):
    """Text from outside. PostgreSQL refuses NUL, and both drivers refuse half a surrogate pair."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd").encode(errors="replace").decode()


class Wording(TypeDecorator[str]):
    """A message's template and parameters, beside the column of its text. Null for plain text."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        data = dump_message(value) if value and "\0" not in value else None
        return json.dumps(data) if data else None

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        try:
            return value and load_message(json.loads(value))
        except ValueError:  # The text is still there, and one damaged row must not hide others.
            return None

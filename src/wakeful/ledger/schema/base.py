"""What every table is built from."""

from sqlalchemy import (
    Column,
    ForeignKey,
    Index,
    MetaData,
    Text,
    text,
)

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "ix": "%(table_name)s_by_%(column_0_N_name)s",
        "uq": "%(table_name)s_one_%(column_0_N_name)s",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
    }
)


def gone_with(column: str) -> ForeignKey:
    return ForeignKey(column, ondelete="CASCADE")


def owner(name: str, column: str, *, key: bool = False) -> Column[str]:
    return Column(name, Text, gone_with(column), nullable=False, primary_key=key)


def where_set(column: str) -> Index:
    """Few rows have a value, and on SQLite the others pay nothing for the index.

    Saying the same for PostgreSQL would load its dialect, which is 3 MiB, into every host.
    """
    return Index(None, column, sqlite_where=text(f"{column} IS NOT NULL"))

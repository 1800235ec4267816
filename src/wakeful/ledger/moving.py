"""Copying a SQLite ledger into an empty PostgreSQL database, in one transaction."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import psycopg
from sqlalchemy import Connection, Table, func, inspect, select, text

from wakeful.errors import WakefulError
from wakeful.ledger import connect, copies
from wakeful.ledger.fleet import jobs
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.schema import SHORTCUTS, TEXT_INDEX, metadata, search_terms
from wakeful.ledger.transaction import Transaction

_DERIVED = (TEXT_INDEX, *SHORTCUTS)

T = TypeVar("T")

_LAST_NUMBER = text("SELECT seq FROM sqlite_sequence WHERE name = :table")


class UncommittedLedger(Ledger):
    """The new ledger, which nobody else can see yet. All that is done to it is one transaction."""

    def __init__(self, connection: Connection, where: str) -> None:
        self._db, self.where = connection, where

    async def read(self, work: Callable[[Transaction], T]) -> T:
        return work(Transaction(self._db))

    def write(self, work: Callable[[Transaction], T]) -> asyncio.Future[T]:
        return asyncio.ensure_future(self.read(work))

    def fill_from(self, path: str) -> dict[str, int]:
        """Copy a SQLite ledger in. Gives the number of rows in each table."""
        with copies.looking(path, None) as (source, _):
            _refuse_unknown_tables(source, path)
            return {table.name: self._copy(source, table) for table in metadata.sorted_tables}

    def _copy(self, source: Connection, table: Table) -> int:
        # The stored values go as they are: PostgreSQL reads SQLite's booleans and JSON from text.
        names = ", ".join(f'"{column.name}"' for column in table.c)
        rows: Iterator[Any] = iter(source.exec_driver_sql(f'SELECT {names} FROM "{table.name}"'))
        if table is search_terms:
            rows = ((row_id, terms.split()) for row_id, terms in rows)
        driver = self._db.connection.driver_connection
        assert driver is not None
        try:
            with driver.cursor().copy(f'COPY "{table.name}" ({names}) FROM STDIN') as copy:
                for row in rows:
                    copy.write_row(row)
            self._go_on_numbering(source, table)
            driver.execute(f'ANALYZE "{table.name}"')  # Or the first host would plan for no rows.
        except psycopg.Error as error:
            # The rest of the server's message quotes the row, which may hold a secret.
            raise self._failure(table, error.diag.message_primary or str(error)) from None
        count = select(func.count()).select_from(table)
        had, has = (it.execute(count).scalar_one() for it in (source, self._db))
        if had != has:
            raise self._failure(table, f"{has:,} of its {had:,} rows arrived")
        return has

    def _go_on_numbering(self, source: Connection, table: Table) -> None:
        if (column := table.autoincrement_column) is None:
            return
        # SQLite may remember a higher number than any that is left.
        used = (
            source.scalar(select(func.max(column))),
            source.scalar(_LAST_NUMBER, {"table": table.name}),
        )
        if last := max(it or 0 for it in used):
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            self._db.execute(select(func.setval(sequence, last)))

    def _failure(self, table: Table, cause: str) -> WakefulError:
        return WakefulError(
            "move_failed",
            "The table {name} could not be copied to {where}: {cause}. Nothing was moved. Check "
            "the server's log and its free space, and the SQLite ledger with `wakeful doctor`.",
            name=table.name,
            where=self.where,
            cause=" ".join(cause.split()),
        )


@contextmanager
def new_ledger(url: str) -> Iterator[UncommittedLedger]:
    """An empty ledger, committed if the block succeeds. No host can start on it until then."""
    with copies.looking("", url) as (look, where), ExitStack() as stack:
        _refuse_unless_empty(look, where)  # Before the lock, which any running host would deny.
        look.rollback()
        connection = stack.enter_context(connect.claim_postgres(look.engine))
        with connection.begin():
            _refuse_unless_empty(connection, where)
            if not connection.scalar(text("SELECT has_schema_privilege(current_schema, 'CREATE')")):
                raise WakefulError(
                    "move_failed",
                    "That user may not make tables in {where}. Make it the database's owner.",
                    where=where,
                )
            connect.prepare(connection, where)
            jobs.install(connection)
            yield UncommittedLedger(connection, where)


def _refuse_unless_empty(connection: Connection, where: str) -> None:
    if inspect(connection).get_table_names():
        raise WakefulError(
            "database_not_empty",
            "{where} already has tables, which are never overwritten. Make an empty database with "
            "`createdb`, put it in database_url, and move before any host starts on it.",
            where=where,
        )


def _refuse_unknown_tables(source: Connection, path: str) -> None:
    for name in inspect(source).get_table_names():
        if name not in (*metadata.tables, "alembic_version") and not name.startswith(_DERIVED):
            raise WakefulError(
                "ledger_foreign",
                "{path} has a table that is not Wakeful's, {name}. Save it and drop it.",
                path=path,
                name=name,
            )

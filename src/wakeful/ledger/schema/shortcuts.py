"""Two tables that SQLite's triggers derive from `tasks`, so that lists need not read every task.

PostgreSQL has neither: its hosts write at once, and would queue for the counters.
"""

from typing import Any

from sqlalchemy import BigInteger, Connection, Table, column, event, table

from wakeful.ledger.columns import AnyText
from wakeful.ledger.schema.tasks import tasks

SHORTCUTS = ("task_counts", "task_trigrams")
"""How their names begin, and those of the tables that SQLite keeps for them."""

task_counts = table(
    "task_counts", column("status"), column("workspace", AnyText), column("tasks", BigInteger)
)
task_trigrams = table("task_trigrams", column("rowid", BigInteger), column("search", AnyText))

_COUNT = (
    "INSERT INTO task_counts VALUES (new.status, new.workspace, 1)"
    " ON CONFLICT DO UPDATE SET tasks = tasks + 1;"
)
_OLD = "status = old.status AND workspace = old.workspace"
_UNCOUNT = (
    f"UPDATE task_counts SET tasks = tasks - 1 WHERE {_OLD};"
    f" DELETE FROM task_counts WHERE {_OLD} AND tasks = 0;"
)
_INDEX = "INSERT INTO task_trigrams (rowid, search) VALUES (new.seq, new.search);"
_UNINDEX = (
    "INSERT INTO task_trigrams (task_trigrams, rowid, search)"
    " VALUES ('delete', old.seq, old.search);"
)
_DDL = (
    "CREATE TABLE task_counts (status TEXT, workspace TEXT, tasks INTEGER,"
    " PRIMARY KEY (status, workspace)) WITHOUT ROWID",
    "INSERT INTO task_counts SELECT status, workspace, count(*) FROM tasks GROUP BY 1, 2",
    "CREATE VIRTUAL TABLE task_trigrams USING fts5(search, content=tasks, content_rowid=seq,"
    " tokenize='trigram case_sensitive 1', detail=none, columnsize=0)",
    "INSERT INTO task_trigrams (task_trigrams) VALUES ('rebuild')",
    f"CREATE TRIGGER task_added AFTER INSERT ON tasks BEGIN {_COUNT} {_INDEX} END",
    f"CREATE TRIGGER task_deleted AFTER DELETE ON tasks BEGIN {_UNCOUNT} {_UNINDEX} END",
    "CREATE TRIGGER task_moved AFTER UPDATE OF status, workspace ON tasks"
    " WHEN new.status != old.status OR new.workspace != old.workspace"
    f" BEGIN {_UNCOUNT} {_COUNT} END",
    "CREATE TRIGGER task_reworded AFTER UPDATE OF search ON tasks WHEN new.search != old.search"
    f" BEGIN {_UNINDEX} {_INDEX} END",
)


def has_shortcuts(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


@event.listens_for(tasks, "after_create")
def create_shortcuts(_table: Table, connection: Connection, **_: Any) -> None:
    for statement in _DDL if has_shortcuts(connection) else ():
        connection.exec_driver_sql(statement)

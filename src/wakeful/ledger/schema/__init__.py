"""The tables, a file for each topic. A change needs a migration; a test compares the two.

Long text comes last in each table, so that SQLite reads the other columns without it.
"""

# A table joins `metadata` when its file is imported.
from wakeful.ledger.schema import (  # noqa: F401
    browser,
    callers,
    deliveries,
    fleet,
    memory,
    runs,
    sessions,
    shortcuts,
    sources,
    spending,
    tasks,
    things,
)
from wakeful.ledger.schema.base import metadata

__all__ = ["REVISION", "metadata"]

REVISION = "0012"

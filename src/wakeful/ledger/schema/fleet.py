"""What hosts that share a ledger know of each other. A single host leaves these tables empty."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, LargeBinary, Table, Text

from wakeful.ledger.columns import AnyText, Moment, Sequence
from wakeful.ledger.schema.base import gone_with, metadata

hosts = Table(
    "hosts",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("worker", BigInteger),  # Its id in Procrastinate's registry. Null once it has gone.
    Column("draining", Boolean, nullable=False),
    Column("lost", Boolean, nullable=False),
    Column("seen_at", Moment, nullable=False),
    Column("sealed_key", LargeBinary),
    Column("card", Text, nullable=False),
)

needs = Table(
    "needs",
    metadata,
    Column("key", Text, primary_key=True),
    Column("asked_at", Moment, nullable=False, index=True),
    Column("body", Text, nullable=False),
)

offers = Table(
    "offers",
    metadata,
    Column("need", Text, gone_with("needs.key"), primary_key=True),
    Column("host", AnyText, gone_with("hosts.name"), primary_key=True),
    Column("lack", AnyText),
)

keepers = Table(
    "keepers",
    metadata,
    Column("task_id", Text, gone_with("tasks.id"), primary_key=True),
    Column("host", AnyText, nullable=False, index=True),
)

halts = Table(
    "halts",
    metadata,
    Column("run_id", Text, gone_with("runs.id"), primary_key=True),
    Column("code", Text, nullable=False),
    Column("message", Text, nullable=False),
)

write_spans = Table(
    "write_spans",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("run_id", Text, gone_with("runs.id"), nullable=False, index=True),
    Column("host", AnyText, nullable=False),
    Column("folders", JSON, nullable=False),
    Column("since", Moment, nullable=False),
)

errands = Table(
    "errands",
    metadata,
    Column("id", Text, primary_key=True),
    Column("host", AnyText, nullable=False),
    Column("at", Moment, nullable=False),
    Column("request", Text),  # Null once it has been taken up.
    Column("reply", Text),
)

shared_files = Table(
    "shared_files",
    metadata,
    Column("path", AnyText, primary_key=True),
    Column("version", BigInteger, nullable=False, index=True),
    Column("executable", Boolean, nullable=False),
    Column("sealed", LargeBinary),  # Null for a file that was deleted.
)

watch_baselines = Table(
    "watch_baselines",
    metadata,
    Column("task_id", Text, gone_with("tasks.id"), primary_key=True),
    Column("folder", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("state", Text, nullable=False),
)

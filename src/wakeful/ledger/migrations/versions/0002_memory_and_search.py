"""Memories, notebooks, records and the search index."""

import sqlalchemy as sa
from alembic import op

from wakeful.ledger.columns import Sequence, gone_with
from wakeful.ledger.schema import create_text_index

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "memories",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.UniqueConstraint("profile", "fingerprint"),
    )
    op.create_index("memories_by_profile_seq", "memories", ["profile", "seq"])
    op.create_table(
        "notebooks",
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), primary_key=True),
        sa.Column("text", sa.Text(), nullable=False),
    )
    op.create_table(
        "records",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("tags", sa.Text(), nullable=False),
        sa.Column("audio", sa.Text()),
        sa.Column("error_code", sa.Text()),
        sa.Column("error_message", sa.Text()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("transcript", sa.Text()),
    )
    search_terms = op.create_table(
        "search_terms",
        sa.Column("id", Sequence, primary_key=True, autoincrement=False),
        sa.Column(
            "terms", sa.Text().with_variant(sa.ARRAY(sa.Text()), "postgresql"), nullable=False
        ),
    )
    create_text_index(search_terms, op.get_bind())

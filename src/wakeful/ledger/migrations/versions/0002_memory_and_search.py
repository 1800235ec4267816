"""Memories, notebooks, records and the search index."""

import sqlalchemy as sa
from alembic import op

from wakeful.ledger.schema import create_text_index

revision = "0002"
down_revision = "0001"

SEQUENCE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "memories",
        sa.Column("seq", SEQUENCE, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="memories_pk"),
        sa.UniqueConstraint("id", name="memories_one_id"),
        sa.UniqueConstraint("profile", "fingerprint", name="memories_one_profile_fingerprint"),
    )
    op.create_index("memories_by_profile_seq", "memories", ["profile", "seq"])
    op.create_table(
        "notebooks",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("task_id", name="notebooks_pk"),
        sa.ForeignKeyConstraint(
            ["task_id"], ["tasks.id"], name="notebooks_task_id_fk", ondelete="CASCADE"
        ),
    )
    op.create_table(
        "records",
        sa.Column("seq", SEQUENCE, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("tags", sa.Text(), nullable=False),
        sa.Column("audio", sa.Text()),
        sa.Column("error_code", sa.Text()),
        sa.Column("error_message", sa.Text()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("transcript", sa.Text()),
        sa.PrimaryKeyConstraint("seq", name="records_pk"),
        sa.UniqueConstraint("id", name="records_one_id"),
    )
    search_terms = op.create_table(
        "search_terms",
        sa.Column("id", SEQUENCE, nullable=False, autoincrement=False),
        sa.Column(
            "terms", sa.Text().with_variant(sa.ARRAY(sa.Text()), "postgresql"), nullable=False
        ),
        sa.PrimaryKeyConstraint("id", name="search_terms_pk"),
    )
    create_text_index(search_terms, op.get_bind())

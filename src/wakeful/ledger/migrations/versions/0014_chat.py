"""Let channels listen."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_SEQUENCE = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column("runs", sa.Column("asker", sa.JSON()))
    op.add_column("tasks", sa.Column("snoozed_until", sa.BigInteger()))
    op.add_column("deliveries", sa.Column("place", sa.JSON()))
    op.create_table(
        "inbox",
        sa.Column("seq", _SEQUENCE, nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("stored_at", sa.BigInteger(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("body", sa.Text()),
        sa.PrimaryKeyConstraint("seq", name="inbox_pk"),
        sa.UniqueConstraint("account", "key", name="inbox_one_account_key"),
    )
    op.create_index("inbox_by_outcome_seq", "inbox", ["outcome", "seq"])
    op.create_index("inbox_by_stored_at", "inbox", ["stored_at"])
    op.create_table(
        "listeners",
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("cursor", sa.Text()),
        sa.Column("health", sa.JSON()),
        sa.PrimaryKeyConstraint("account", name="listeners_pk"),
    )
    op.create_table(
        "posts",
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("delivery_id", sa.Text(), nullable=False),
        sa.Column("chat", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["delivery_id"], ["deliveries.id"], "posts_delivery_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("account", "message_id", name="posts_pk"),
    )
    op.create_index("posts_by_delivery_id", "posts", ["delivery_id"])
    op.create_index("deliveries_by_channel_seq", "deliveries", ["channel", "seq"])
    op.create_table(
        "taps",
        sa.Column("answer_id", sa.Text(), nullable=False),
        sa.Column("delivery_id", sa.Text(), nullable=False),
        sa.Column("choice", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("said", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["delivery_id"], ["deliveries.id"], "taps_delivery_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("answer_id", name="taps_pk"),
    )
    op.create_index("taps_by_delivery_id", "taps", ["delivery_id"])
    op.create_table(
        "chat_sessions",
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("chat", sa.Text(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_id"], ["sessions.id"], "chat_sessions_session_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("channel", "chat", "topic", name="chat_sessions_pk"),
    )
    op.create_index("chat_sessions_by_session_id", "chat_sessions", ["session_id"])

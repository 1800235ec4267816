"""Things, and the reviews."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

SEQUENCE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _gone_with(table: str, kind: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        [f"{kind}_id"], [f"{kind}s.id"], name=f"{table}_{kind}_id_fk", ondelete="CASCADE"
    )


def upgrade() -> None:
    op.create_table(
        "things",
        sa.Column("seq", SEQUENCE, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("news_at", sa.BigInteger(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="things_pk"),
        sa.UniqueConstraint("id", name="things_one_id"),
        sa.UniqueConstraint("profile", "key", name="things_one_profile_key"),
    )
    targets = ("session", "record", "run")
    op.create_table(
        "thing_links",
        sa.Column("seq", SEQUENCE, nullable=False),
        sa.Column("thing_id", sa.Text(), nullable=False),
        *(sa.Column(f"{kind}_id", sa.Text()) for kind in targets),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="thing_links_pk"),
        *(_gone_with("thing_links", kind) for kind in ("thing", *targets)),
        *(
            sa.UniqueConstraint(f"{it}_id", "thing_id", name=f"thing_links_one_{it}_id_thing_id")
            for it in targets
        ),
    )
    op.create_index("thing_links_by_thing_id_seq", "thing_links", ["thing_id", "seq"])
    op.create_table(
        "reviews",
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("profile", "kind", name="reviews_pk"),
        sa.UniqueConstraint("task_id", name="reviews_one_task_id"),
        _gone_with("reviews", "task"),
    )
    op.create_table(
        "review_marks",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("through", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("task_id", "subject", name="review_marks_pk"),
        _gone_with("review_marks", "task"),
    )
    op.create_table(
        "review_changes",
        sa.Column("seq", SEQUENCE, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="review_changes_pk"),
        sa.UniqueConstraint("id", name="review_changes_one_id"),
        _gone_with("review_changes", "task"),
    )
    op.create_index("review_changes_by_run_id", "review_changes", ["run_id"])
    op.create_index("review_changes_by_task_id_seq", "review_changes", ["task_id", "seq"])
    op.create_table(
        "outsider_runs",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="outsider_runs_pk"),
        _gone_with("outsider_runs", "run"),
    )
    op.create_index("sessions_by_profile_updated_at", "sessions", ["profile", "updated_at"])

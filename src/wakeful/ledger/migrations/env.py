"""Alembic runs this. The host has already opened the connection and its transaction."""

from alembic import context

from wakeful.ledger.schema import metadata

# The metadata lends its naming convention to the keys that a migration makes.
context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()

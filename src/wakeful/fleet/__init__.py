"""Hosts that share one PostgreSQL ledger."""

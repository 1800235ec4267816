"""The SQL of a ledger that several hosts share. It is PostgreSQL's, and loads only in a fleet."""

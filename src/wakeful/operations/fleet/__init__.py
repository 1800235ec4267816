"""The hosts that share a ledger, and the work that they do for one another."""

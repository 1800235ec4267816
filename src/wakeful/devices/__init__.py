"""Paired devices: one person's hosts, which call each other over TLS. Loaded on first use."""

"""Parses a message's Markdown once, and writes it in each service's own markup."""

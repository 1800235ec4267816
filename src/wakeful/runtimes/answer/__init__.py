"""Picks the answer to deliver from all that an agent says in a turn. Every agent uses it."""

"""Agents, their sessions, and all that they keep between runs."""

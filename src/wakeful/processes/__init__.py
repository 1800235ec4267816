"""Starts child processes, reads their output, and makes sure that they end."""

"""Keeping the home in order: old runs, the copies for undo, and the service's record."""

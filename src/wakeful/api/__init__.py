"""The HTTP door onto operations."""

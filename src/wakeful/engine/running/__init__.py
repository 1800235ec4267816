"""Carrying a started run to its settlement."""

"""Asking a detector or a watch whether a slot needs a run."""

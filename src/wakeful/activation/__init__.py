"""Decides whether a slot wakes a model: command detectors, watches and file events."""

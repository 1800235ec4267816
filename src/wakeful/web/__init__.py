"""The Task Center."""

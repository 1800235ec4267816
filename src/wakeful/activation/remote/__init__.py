"""The child that serves network watches, and those of outside packages, many at once."""

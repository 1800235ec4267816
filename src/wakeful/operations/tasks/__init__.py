"""Making, steering and looking at tasks and their runs."""

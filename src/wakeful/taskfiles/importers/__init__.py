"""Readers of other schedulers' job files. They run in the CLI, on the files' machine."""

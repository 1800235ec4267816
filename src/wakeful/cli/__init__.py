"""The command line: a thin client of the host. Most commands import nothing slow."""

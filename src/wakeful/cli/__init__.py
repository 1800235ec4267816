"""The command line: a thin client. On its usual path it loads nothing slow."""

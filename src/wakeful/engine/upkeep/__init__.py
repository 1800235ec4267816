"""Explaining, examining and pruning. None of it is on a run's path."""

"""Each change of a task's or a run's state, within one transaction. None calls a stage."""

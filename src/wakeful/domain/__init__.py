"""Tasks, schedules and runs: types and pure rules, free of storage, HTTP and models."""

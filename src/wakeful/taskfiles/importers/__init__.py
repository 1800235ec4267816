"""Other schedulers' jobs, read into a task's choices. They run where the file is: in the CLI."""

"""The steps of `apply`: parse the files, match them to tasks, plan each change, and report."""

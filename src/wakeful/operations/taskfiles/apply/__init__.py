"""The steps of `apply`: gather the files, match them to tasks, plan each change, and report."""

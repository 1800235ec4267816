"""The small child process, one for each run, in which the file and web tools run."""

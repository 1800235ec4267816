"""The light child, one for each run, in which the file and web tools work."""

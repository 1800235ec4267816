"""One folder for each part of the Task Center. All of them are found and imported at its start."""

"""From a due slot or an event to a queued run. Every edit of a task passes here too."""

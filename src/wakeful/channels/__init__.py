"""Taking one message to one channel, and saying truthfully what happened."""

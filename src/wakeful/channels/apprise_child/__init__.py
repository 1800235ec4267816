"""The child process that loads Apprise, for chat, mail and push services."""

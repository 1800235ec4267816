"""The child that holds Apprise, for chat, mail and push services."""

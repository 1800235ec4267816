"""Discord, as a bot."""

from wakeful.channels.chat.discord.bot import Discord

__all__ = ["Discord"]

"""Telegram, through its Bot API."""

from wakeful.channels.chat.telegram.chat import Telegram

__all__ = ["Telegram"]

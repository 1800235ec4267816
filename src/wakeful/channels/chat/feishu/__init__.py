"""Feishu and Lark, as the bot of a custom app."""

from wakeful.channels.chat.feishu.bot import Feishu

__all__ = ["Feishu"]

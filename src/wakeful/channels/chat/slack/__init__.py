"""Slack: listens by Socket Mode, and sends through the Web API."""

from wakeful.channels.chat.slack.chat import Slack

__all__ = ["Slack"]

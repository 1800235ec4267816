"""Sends one message to one channel, and reports whether it arrived."""

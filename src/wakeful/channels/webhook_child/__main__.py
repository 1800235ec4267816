"""The webhook child's process."""

from wakeful.channels.sender import run_sender
from wakeful.channels.webhook_child.exchange import get, post

run_sender(post=post, get=get)

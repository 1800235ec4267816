"""Where each known agent keeps its login and its choice of provider, and what is carried over.

Settings are carried by name, since the rest may hold other secrets, such as an MCP server's.
"""

"""The host's side of the tools: which are offered, and where each call goes."""

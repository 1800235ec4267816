"""The agent that Wakeful brings: its loop runs in the host, models and tools in children."""

"""Each product in a scratch home, behind the same few methods."""

PROMPT = "Say hi"

"""The child, one for each run with MCP servers, that talks to them. Only it may import mcp."""

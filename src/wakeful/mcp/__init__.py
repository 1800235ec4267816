"""The operations as MCP tools. A host imports it only when `/mcp` is first used."""

"""The MCP door onto operations. A host imports it only when `/mcp` is first used."""

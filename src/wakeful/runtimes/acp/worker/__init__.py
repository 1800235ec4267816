"""The child that speaks ACP and MCP for every run, which keeps their libraries out of the host."""

"""A team as an MCP server."""

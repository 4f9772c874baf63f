"""What the chat protocols share: Chat Completions, MCP and AG-UI."""

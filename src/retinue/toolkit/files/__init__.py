"""The file tools: reading, listing, searching and changing the workspace."""

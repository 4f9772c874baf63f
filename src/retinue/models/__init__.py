"""Finding a chat model, calling it, and reading its reply."""

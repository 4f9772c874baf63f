"""What a team remembers between runs, and its knowledge base."""

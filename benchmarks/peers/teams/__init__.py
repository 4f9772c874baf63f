"""The same two teams in each framework. Every module runs in its framework's own environment."""

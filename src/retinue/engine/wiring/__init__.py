"""A team's settings, looked up and checked once."""

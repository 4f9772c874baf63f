"""A team as an AG-UI agent."""

"""The team as an A2A agent. A task is a run and a context is a thread, so nothing more is kept."""

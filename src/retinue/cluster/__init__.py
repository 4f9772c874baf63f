"""Runs on workers: the Temporal workflows, and the supervisor's side of them."""

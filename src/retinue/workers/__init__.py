"""A worker: the process in which specialists do their tasks, under `engine: temporal`."""

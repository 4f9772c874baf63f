"""Testing a team on cases: requests, each with what must come of it."""

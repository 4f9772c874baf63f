"""The life of a run: checking, starting, resuming and cancelling it."""

"""The nodes and the conditional edges of the two graphs."""

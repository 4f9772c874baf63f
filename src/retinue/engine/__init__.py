"""The graphs, and the nodes that they are made of."""

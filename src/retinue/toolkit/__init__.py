"""Tools: the built-in ones, and the adapter for those that users bring."""

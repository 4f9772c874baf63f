"""Showing what a run did, from its journal."""

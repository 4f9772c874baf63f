"""Rerunning a recorded run, with no model or tool."""

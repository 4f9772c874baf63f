"""Examples that a team gathers from use."""

from typing import Literal

Source = Literal["clarification", "correction", "model"]


class Examples:
    """A team's learned examples."""

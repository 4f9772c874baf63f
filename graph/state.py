"""The desk's shared keys. Studio shows them, and `update_state` can change them."""

import operator
from typing import Annotated, TypedDict


class Desk(TypedDict, total=False):
    customer: str
    """The name by which to address the client."""
    notes: Annotated[list[str], operator.add]
    """What staff have noted about the client. An update adds to them."""


GRANTS = {"customer": {"read": "care"}, "notes": {"read": "care"}}
"""A model sees only the keys that its agent is granted."""

"""Agents' names, as people and models really write them, and the ids of runs."""

import unicodedata
import uuid

SUPERVISOR = "supervisor"

_IGNORED = str.maketrans("", "", "-_\"'`‘’“”«»*‐‑–")


def new_id() -> str:
    """Make an id for a run or a thread that was given none."""
    return uuid.uuid4().hex[:12]


def name_key(name: str) -> str:
    """Return a key that is equal for names which differ only in case, spaces, hyphens or quotes."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().translate(_IGNORED).split())

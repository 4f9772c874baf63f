"""Agent names, as people and models really write them."""

import unicodedata

SUPERVISOR = "supervisor"

_IGNORED = str.maketrans("", "", "-_\"'`‘’“”«»*‐‑–")


def name_key(name: str) -> str:
    """The same for two spellings that differ only in case, spaces, hyphens or quotes."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().translate(_IGNORED).split())

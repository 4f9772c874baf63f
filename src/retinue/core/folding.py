"""Normalising texts, so that two which a reader would call the same are equal."""

import unicodedata

import regex

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
# Unicode allows 30 marks on a letter, and normalising a longer pile takes quadratic time.
_PILE_OF_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")
_LOOKALIKES = str.maketrans("’‘ʼ‐‑ı", "'''--i")


def compose(text: str) -> str:
    """The text with its accents in one standard form."""
    return unicodedata.normalize("NFC", _PILE_OF_MARKS.sub(r"\1", text))


def fold(text: str) -> str:
    """Return a form that is equal for texts which differ only in case, spacing or Unicode form."""
    visible = compose(_INVISIBLE.sub("", text.replace("\u200b", " ")))
    lower = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).casefold())
    # Turkish has two letters i, and lowering İ leaves a stray dot.
    return " ".join(lower.replace("i\u0307", "i").translate(_LOOKALIKES).split())

"""Comparing a request with names and values, whatever their case, accents or number."""

import re
import unicodedata

FILLER = frozenset(
    re.findall(
        r"\w+",
        """a all an and any are as at be by can count did do doe each for from give ha had have how
        i in is it least list many me more most much my no not number of on one or our per please
        s show tell than that the their there thi to top total us wa we were what when where which
        who why with write yes you""",
    )
)
"""Words, in the form that `stem` gives, that say nothing about the data."""


def stem(word: str) -> str:
    word = word.casefold()
    if not word.isascii():
        word = "".join(
            c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c)
        )
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "ches", "shes")):
        return word[:-2]
    if word.endswith("s") and not word.endswith("ss") and len(word) > 2:
        return word[:-1]
    return word


def stems(text: str) -> tuple[str, ...]:
    return tuple(stem(word) for word in re.findall(r"[^\W_]+", text))


def terms(name: str) -> tuple[str, ...]:
    """The words of a name such as `UnitPrice` or `unit_price`."""
    return stems(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))

"""The little that the embedded model's helpers know of English."""

import re

NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?")

_SPELLED = {
    word: value
    for value, word in enumerate(
        re.findall(r"\w+", "two three four five six seven eight nine ten eleven twelve"), start=2
    )
} | {"fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50}
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        """about all and any are but can could did doe for from get give had has have her his how
        into its not one other our out please show such tell that the their them then there these
        they thi want was were what when where which who why will with would you your""",
    )
)
_OPENERS = (
    "how|what|which|who|when|why|please|write|draft|compose|send|e-?mail|tell|let|put|turn|check"
    "|find|show|list|count|give|get|make|buy|sell|open|reset|explain|summari[sz]e|prepare|report"
    "|draw|plot|calculate|compute"
)
_PIECE = r"e-?mail|letter|memo|note|message|post|tweet|announcement|newsletter|paragraph|poem|blurb"
_CODE = r"python|program|function|code|unit tests?"
_WRITING = (
    rf"write(?! (?:[\w-]+ ){{0,3}}(?:{_CODE})\b)|draft|compose"
    rf"|(?:an?|short|brief|quick) (?:[\w-]+ ){{0,2}}(?:{_PIECE})(?! address)"
    r"|(?:by|via) e-?mail|e-?mail (?:it|that|this|them|me|us|my|our|the)"
)
_WRITING_VERB = r"(?:(?:please|can you|could you) )*(?:e-?mail|message|tweet)\b(?! address| of)"


def in_digits(text: str) -> str:
    """Write spelled-out numbers as digits. "One" is more often a pronoun, so it needs a "than"."""
    text = re.sub(r"\b(than|least|most|exactly) one\b", r"\1 1", text)
    return re.sub(rf"\b({'|'.join(_SPELLED)})\b", lambda word: str(_SPELLED[word[0]]), text)


def terms(text: str) -> list[str]:
    """The words of a sentence, or of a name such as `UnitPrices`: lower case and singular."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return [re.sub(r"(?<=\w[^s])s$", "", re.sub(r"(?<=\w\w)ies$", "y", word)) for word in words]


def says(text: str, pattern: str) -> bool:
    """Whether any of the alternatives in `pattern` occurs as whole words."""
    return re.search(rf"\b(?:{pattern})\b", text, re.IGNORECASE) is not None


def content_words(text: str) -> set[str]:
    """The words that carry a text's meaning, cut so that "comply" meets "compliance"."""
    return {word[:5] for word in terms(text) if len(word) > 2 and word not in _FUNCTION_WORDS}


def clauses(request: str) -> list[str]:
    """Split where a second demand may begin: at a sentence, a "then", or "and" before a verb."""
    parts = re.split(
        rf"(?<=[.?!;])\s+(?=[A-Z])|;\s+|,? (?:and then|and also|then|after that,?) "
        rf"|(?:,? and|,) (?=(?:{_OPENERS})\b)",
        request.strip(),
    )
    return [part for part in parts if part.strip()]


def asks_for_writing(text: str) -> bool:
    return says(text, _WRITING) or re.match(_WRITING_VERB, text, re.IGNORECASE) is not None


def is_demand(clause: str) -> bool:
    """Whether it asks for something, rather than gives background."""
    opening = rf"(?:also,? )?(?:{_OPENERS}|can you|could you|i (?:want|need|would like))\b"
    return clause.rstrip().endswith("?") or re.match(opening, clause, re.IGNORECASE) is not None


def is_statement(text: str) -> bool:
    return not any(map(is_demand, clauses(text))) and bool(re.match(r"(?i)(?:i|my|the|it)\b", text))


def figures(text: str) -> set[float]:
    return {float(number.replace(",", "")) for number in NUMBER.findall(text)}

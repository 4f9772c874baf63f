"""What the wording of a request gives away: its clauses, and whether it leans on earlier ones."""

import regex

from retinue.core.folding import fold

_JOINER = r"(?:and|also|then|plus|as well as|after that|afterwards|additionally|by the way|btw)"
_ASKING = r"(?:(?:can|could|would) you|how (?:do|can) i|how (?:much|many)|what(?:'s| is| are))"
_BREAK = regex.compile(
    rf"[.?!;:,]\s|[?;\n。？！；，]|\s[-–—&+/]\s|\s(?=(?:{_JOINER}|{_ASKING}|but)\b)", regex.I
)
_LEAD_IN = regex.compile(rf"^(?:(?:{_JOINER}|but)\b[\s,]*)+", regex.I)
_JOINED = regex.compile(rf"\b{_JOINER}\b|[;&]", regex.I)
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|\w[\w']*")

_CONTINUES = regex.compile(
    r"\W*(?:(?:ok|okay|thanks|now|so)\W+)*"
    r"(?:and|or|but|also|then|what about|how about|"
    r"(?:do )?(?:the )?same (?:for|with|thing)|ditto)\b"
)
_POINTS_BACK = regex.compile(
    r"\b(?:the (?:other|first|second|third|last|next|previous|same)|that|this) ones?\b"
    r"|\bthe (?:others|former|latter|above|rest)\W*$"
)
_PRONOUN = regex.compile(
    r"\b(?:it|its|they|them|their|he|him|his|she|her|those|these|ones"
    r"|again|instead|too|either|else|the (?:other|same|previous|above))\b"
    r"|\b(?:that|this|one|(?<!(?:hi|hey|hello) )there)\W*$"
    r"|^(?:\S+ ){0,3}(?:that|this)\b(?! (?:morning|afternoon|evening|week|month|quarter|year))"
    r"|^(?:yes|yeah|no|nope|ok|okay|sure|actually|sorry|i meant?)\b"
)


def clauses(text: str) -> list[str]:
    """The parts of a request that could each be a request; none unless there are several."""
    parts = (_LEAD_IN.sub("", part.strip()) for part in _BREAK.split(text))
    found = [part for part in parts if count_words(part) > 1]
    return found if len(found) > 1 else []


def joins_clauses(text: str) -> bool:
    return _JOINED.search(text) is not None


def count_words(text: str) -> int:
    return len(_WORD.findall(text))


def is_follow_up(text: str, *, in_thread: bool) -> bool:
    """Whether the request needs earlier ones to make sense. In a thread, a hint is enough."""
    # Later clauses may point back at the first, which is no reason for doubt.
    opening = fold((clauses(text) or [text])[0])
    leans = bool(_CONTINUES.match(fold(text)) or _POINTS_BACK.search(opening))
    if in_thread:
        return leans or count_words(text) <= 2 or _PRONOUN.search(opening) is not None
    return leans and count_words(text) <= 7


ACKNOWLEDGEMENTS = (
    "Thank you.",
    "Thanks for the help, goodbye.",
    "Yes, that is right.",
    "Yes please, go ahead.",
    "That sounds good.",
    "Fine, that will work.",
    "No, thanks.",
    "No, I don't need anything more.",
    "That will be all for today.",
    "Not now, maybe later.",
    "I don't want that one.",
    "Are there any other options?",
)
"""Model-written. What is said in a conversation on any subject, and so never changes it."""

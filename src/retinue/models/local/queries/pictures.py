"""A request for a chart, read as its kind and the question whose answer it shows."""

import re
from dataclasses import dataclass

from retinue.models.local.english import says
from retinue.models.local.job import Call, Outcome

_KIND = r"bar|column|line|pie|scatter"
_NOUN = r"chart|graph|plot|diagram"
_OPENING = r"(?:(?:please|can you|could you|i need|i want|i'd like) )*"
_ASKING = re.compile(
    rf"^{_OPENING}(?:\w+ (?:me )?)?(?:an? (?:\w+ )?|(?:{_KIND}) )(?:{_NOUN})\b"
    r"(?: (?:of|for|showing|that shows|with)\b)?"
    rf"|^{_OPENING}(?:{_NOUN}|draw|visuali[sz]e)\b"
    rf"|,? (?:as|in|on|with) an? (?:(?:\w+ )?(?:{_NOUN})|line|pie)\b"
    rf"|,? (?:and|then) (?:{_NOUN}|draw) (?:it|that|them)\b",
    re.IGNORECASE,
)
_PERIODS = {"monthly": "month", "yearly|annual": "year", "over time": "month"}
_SHORTENED = 20


@dataclass(frozen=True)
class Picture:
    kind: str
    subject: str

    @classmethod
    def asked_in(cls, request: str) -> "Picture | None":
        asking = " ".join(_ASKING.findall(request))
        if not asking:
            return None
        subject = _ASKING.sub("", request).strip(" .?!:")
        for words, period in _PERIODS.items():
            if says(subject, words):
                subject = re.sub(rf"(?i) ?\b(?:{words})\b", "", subject).strip() + f" per {period}"
        named = [kind for kind in ("bar", "line", "pie", "scatter") if says(asking, kind)]
        timed = says(subject, "(?:per|by|each) (?:month|year|day|date)")
        return cls(named[0] if named else "line" if timed else "bar", subject)

    @property
    def title(self) -> str:
        words = self.subject.removeprefix("the ")
        return words[:1].upper() + words[1:]

    def call(self, query: str) -> Call:
        return Call("chart", {"query": query, "kind": self.kind, "title": self.title})

    def shortened(self, failure: Outcome) -> Call | None:
        """After too many rows, the first few as bars: part of a pie would show false shares."""
        if not re.search(r"at most \d+ rows", failure.result):
            return None
        query = re.sub(r" LIMIT \d+$", "", failure.call.arguments["query"])
        title = f"{self.title} (up to {_SHORTENED} shown)"
        return Call(
            "chart", {"query": f"{query} LIMIT {_SHORTENED}", "kind": "bar", "title": title}
        )

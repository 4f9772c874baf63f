"""Decide who should work on a request, and which part of it each should get."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from retinue.models.local.choosing import OTHER, weigh
from retinue.models.local.english import NUMBER, asks_for_writing, clauses, is_demand, says
from retinue.models.local.prompt import Prompt, either, exactly, lesson
from retinue.models.local.runtime import Session

_SURE = 0.5
_ABOUT_THE_FILE = 100.0
_MOST_PARTS = 4
_MOST_WORDS = 80
_HANDLES_FILES = r"attached|files?|databases?|data|sql"
_ASKS = r"how|what|which|who|whose|when|where|list|count|show|name|find|total|average|number|top"
_DRAWS = r"chart|plot|graph"
_REFERS_BACK = r"it|that|this|them|those|these|results?|findings|answer|figure"

_NOTHING = "nothing"
_LOOKUP = (
    "Each request asks for a piece of writing. "
    f"Quote the fact that must first be looked up in our records, or say {_NOTHING}."
)
_LOOKUPS = [
    (
        "Find out how many rooms are free, then write a note to the manager about it.",
        "how many rooms are free",
    ),
    ("Write a letter to thank Ana for the 3 books.", _NOTHING),
    ("Send Raj a short message with our busiest airport.", "our busiest airport"),
    ("Draft an email to say that I will be late.", _NOTHING),
    (
        "What did we pay for fuel in May? Put it in a memo for the board.",
        "What did we pay for fuel in May",
    ),
    ("Write a poem about the tallest tree.", _NOTHING),
    (
        "I need a post announcing the number of pupils who passed in Leeds, keep it cheerful.",
        "the number of pupils who passed in Leeds",
    ),
]


@dataclass(frozen=True)
class Step:
    agent: str
    task: str
    follows: bool = False
    """Whether it needs the results of the steps before it."""


@dataclass(frozen=True)
class Staffing:
    session: Session
    team: Mapping[str, str]
    files: Sequence[str]

    def pick(self, text: str, sure: float = _SURE) -> str | None:
        """An agent; `OTHER` if the text is nobody's job; None if it is not clear whose."""
        odds = {}
        readers = [name for name, job in self.team.items() if says(job, _HANDLES_FILES)]
        asks = (says(text, f"{_ASKS}|{_DRAWS}") or "?" in text) and not asks_for_writing(text)
        if self.files and readers and asks:
            # Only an agent that reads the file can tell if it has the answer; it can hand back.
            odds = {OTHER: 0.0} | dict.fromkeys(readers, _ABOUT_THE_FILE)
        chances = weigh(self.session, text, self.team, odds)
        best = max(chances, key=chances.__getitem__)
        return best if chances[best] >= sure else None

    def plan(self, request: str) -> list[Step]:
        """Steps for several agents, or none if the request is one job."""
        parts = clauses(request)
        if len(parts) > _MOST_PARTS or len(request.split()) > _MOST_WORDS:
            return []
        if any(map(asks_for_writing, parts)):
            return self._facts_then_writing(request, parts)
        return self._side_by_side(parts) if sum(map(is_demand, parts)) > 1 else []

    def _side_by_side(self, parts: list[str]) -> list[Step]:
        steps: list[Step] = []
        for part in parts:
            agent = self._specialist(part)
            if agent and (not steps or steps[-1].agent != agent):
                steps.append(Step(agent, part, follows=bool(steps) and says(part, _REFERS_BACK)))
            elif steps:
                last = steps.pop()
                steps.append(Step(last.agent, f"{last.task} {part}", last.follows))
        return steps if len(steps) > 1 else []

    def _facts_then_writing(self, request: str, parts: list[str]) -> list[Step]:
        demands = [
            p for p in parts if not asks_for_writing(p) and says(p, f"{_ASKS}|check|work out")
        ]
        first = parts[0] if parts[0] in demands else self._lookup(request, demands)
        if not first:
            return []
        finder, writer = self._specialist(first, asking=True), self._specialist("Write an email")
        if not finder or not writer or finder == writer:
            return []
        rest = " ".join(part for part in parts if part != first)
        return [Step(finder, first), Step(writer, rest, follows=True)]

    def _lookup(self, request: str, demands: list[str]) -> str | None:
        """The words of the request that name a fact which it does not itself give."""
        examples = [(f"Request: {asked}", f"Look up: {fact}") for asked, fact in _LOOKUPS]
        messages = lesson(_LOOKUP, examples, f"Request: {request}")
        fact = self.session.think(Prompt(messages, start="Look up:", grammar=_quotation(request)))
        given = NUMBER.search(fact) and not says(fact, f"{_ASKS}|in|most|than")
        if fact in (_NOTHING, "") or given:
            return None
        return next((demand for demand in demands if fact in demand), fact)

    def _specialist(self, text: str, asking: bool = False) -> str | None:
        agent = self.pick(f"Find {text}" if asking and not says(text, _ASKS) else text)
        return None if agent == OTHER else agent


def _quotation(text: str) -> str:
    """The grammar of any run of the text's words, or of `_NOTHING`."""
    words = text.split()
    starts = either([exactly(_NOTHING), *(f"w{index}" for index in range(len(words)))])
    rules = [f'root ::= " " {starts}']
    for index, word in enumerate(words):
        bare = word.rstrip("?.,!;:") or word
        more = f"({exactly(word[len(bare) :] + ' ')} w{index + 1})?"
        rules.append(f"w{index} ::= {exactly(bare)} {more if index + 1 < len(words) else ''}")
    return "\n".join(rules)

"""Picks a specialist without calling a chat model, or says why it cannot."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from retinue.core.agent import Agent
from retinue.core.decision import Decision
from retinue.core.errors import InputError, StoreError
from retinue.core.folding import fold
from retinue.core.identity import Identity
from retinue.core.routing import Routing
from retinue.core.text import storable
from retinue.routing.declared import Declared
from retinue.routing.example_store import MAX_LENGTH, ExampleStore, Source
from retinue.routing.learning import Examples
from retinue.routing.phrasing import is_follow_up
from retinue.routing.rules import Rules
from retinue.routing.tier import ExampleTier
from retinue.routing.verdict import Verdict
from retinue.routing.words import listed
from retinue.storage.items import ItemStore

FEW_EXAMPLES = 5
MORE_TO_MOVE = 0.1  # added to the margin, since most of a thread's requests belong where it is

_WORDS_WEIGHT = 0.3  # of shared words in a shortlist, beside the examples' scores
_SHORTLIST_READS = 20_000  # characters


class LastSpecialist(NamedTuple):
    """The specialist that had a thread's last request."""

    agent: str
    can_pass_on: bool
    """A graph or a remote agent cannot hand off, so a request could be stuck with it."""


class Router:
    """A request that a person has placed goes there. For any other, rules, then examples.

    Its methods block, and any thread may call them.
    """

    def __init__(
        self,
        agents: Sequence[Agent],
        settings: Routing,
        home: Path | None,
        shared: ItemStore | None = None,
    ) -> None:
        self.names = [agent.name for agent in agents]
        self.settings = settings
        self._rules = Rules(agents)
        self._declared = Declared(agents)
        self.learned = ExampleStore(self.names, home, shared)
        self._tier = ExampleTier(agents, self._declared.examples, self.learned, settings)
        self._on_disk = home is not None
        self.examples = Examples(self.learned, self._tier.refit)

    @property
    def may_block(self) -> bool:
        """Whether a call may touch the disk, the encoder or a slow pattern."""
        taught = bool(self._declared.examples) or self.settings.learn or self.learned.is_written
        return taught or self._on_disk or self._rules.may_block

    @property
    def declared_examples(self) -> Sequence[tuple[str, str | None]]:
        return self._declared.examples

    def decide(self, text: str, *, in_thread: bool = False) -> Decision:
        found = self.weigh(text, self.settings.margin, in_thread=in_thread)
        return found.at(self.settings.margin) if isinstance(found, Verdict) else found

    def stay_or_move(self, text: str, holder: LastSpecialist) -> Decision:
        """Route a thread's later request. Only examples move it, since a rule sees no context."""
        leans = is_follow_up(text, in_thread=True)
        if not leans and (agent := self._tier.accepted_agent(text)) not in (None, holder.agent):
            return Decision(agent=agent, by="examples", reason="It is an accepted example.")
        margin, said = self.settings.margin + MORE_TO_MOVE, storable(text).strip()
        verdict = self._tier.ask(lambda m: m.judge(said, in_thread=True, margin=margin))
        found = verdict.at(margin) if verdict else Decision()
        if found.agent not in (None, holder.agent):
            return found
        stays = holder.can_pass_on or found.agent or leans
        if not stays and self._rules.matching(text) != [holder.agent]:
            reason = f"It may not be for {holder.agent}, which could not pass it on."
            return Decision(scores=found.scores, reason=reason)
        reason = f"{holder.agent} had the thread's last request."
        return Decision(agent=holder.agent, by="thread", scores=found.scores, reason=reason)

    def weigh(self, text: str, margin: float, *, in_thread: bool = False) -> Decision | Verdict:
        """A decision that no margin changes, or a verdict that holds from this margin up."""
        if agent := self._tier.accepted_agent(text):
            return Decision(agent=agent, by="examples", reason="It is an accepted example.")
        if decision := self._rules.decide(text):
            return decision
        text = storable(text).strip()
        if verdict := self._tier.ask(lambda m: m.judge(text, in_thread=in_thread, margin=margin)):
            return verdict
        if self._tier.examples():
            return Decision(reason="No rule matches it, and the encoder is not available.")
        return Decision(reason="No rule matches it, and no agent has examples.")

    def shortlist(self, text: str, among: Sequence[str], size: int) -> list[str]:
        """The likeliest of these agents, best first. Ties keep their order."""
        ruled = set(self._rules.matching(text))
        text = storable(text[:_SHORTLIST_READS])
        words = self._tier.directory().relevance(text)
        scores = self._tier.ask(lambda matcher: matcher.relevance(text)) or {}

        def likelihood(name: str) -> tuple[bool, float]:
            return name in ruled, scores.get(name, 0) + _WORDS_WEIGHT * words.get(name, 0)

        return sorted(among, key=likelihood, reverse=True)[:size]

    def observe(self, text: str, agent: str, source: Source, *, who: Identity) -> None:
        """Note where a request belonged, if the team learns and it would make an example."""
        if not self.settings.learn or len(text) > MAX_LENGTH or is_follow_up(text, in_thread=False):
            return
        try:
            self.learned.propose(text, agent, source, who)
        except InputError:
            pass  # a blank request, or an agent made at run time
        except StoreError as error:
            self._tier.warn_once("store", str(error))

    def warnings(self) -> list[str]:
        """What keeps requests from being routed: overlapping agents, and too few examples."""
        examples = self._tier.examples()
        return [
            *self._rules.warnings(),
            *self._declared.warnings,
            *_too_few(self.names, examples),
            *_shared(examples),
            *(self._tier.ask(lambda matcher: matcher.overlaps()) or []),
            *self._tier.troubles.values(),
        ]


def _too_few(names: Sequence[str], examples: Sequence[tuple[str, str | None]]) -> list[str]:
    counts = Counter(agent for _, agent in examples)
    few = [f"{name} ({counts[name]})" for name in names if counts[name] < FEW_EXAMPLES]
    if not (examples and few):
        return []
    return [
        f"Too few examples: {listed(few)}. Give each agent {FEW_EXAMPLES} or more, in varied words."
    ]


def _shared(examples: Sequence[tuple[str, str | None]]) -> list[str]:
    holders: dict[str, dict[str, None]] = defaultdict(dict)
    for text, agent in examples:
        holders[fold(text)][agent or "the out-of-scope rows"] = None
    texts: dict[str, list[str]] = defaultdict(list)
    for text, agents in holders.items():
        if len(agents) > 1:
            texts[listed(list(agents))].append(f'"{text[:80]}"')
    return [f"{who} share {listed(what)}. Keep each example on one." for who, what in texts.items()]

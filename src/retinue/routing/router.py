"""Picks a specialist without calling a chat model, or says why it cannot."""

from collections.abc import Sequence
from pathlib import Path

from retinue.core.agent import Agent
from retinue.core.decision import Decision
from retinue.core.routing import Routing
from retinue.routing.learning import Examples, Source
from retinue.routing.rules import Rules
from retinue.routing.words import terms


class Router:
    """Rules first, then examples. Its methods block, and any thread may call them."""

    def __init__(self, agents: Sequence[Agent], settings: Routing, home: Path | None) -> None:
        self._agents = {agent.name: agent for agent in agents}
        self._rules = Rules(agents)
        self.examples = Examples()
        self.may_block = self._rules.may_block

    def decide(self, text: str, *, in_thread: bool = False) -> Decision:
        return self._rules.decide(text) or Decision(reason="No rule matches it.")

    def shortlist(self, text: str, among: Sequence[str], size: int) -> list[str]:
        words = set(terms(text))

        def shared(name: str) -> int:
            agent = self._agents.get(name)
            return len(words & set(terms(f"{name} {agent.description if agent else ''}")))

        return sorted(among, key=shared, reverse=True)[:size]

    def warnings(self) -> list[str]:
        return self._rules.warnings()

    def observe(self, text: str, agent: str, source: Source) -> None:
        pass

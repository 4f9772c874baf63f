"""What the processes of a cluster tell each other of their agents. None of it is code."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import asdict, replace
from typing import Any

from pydantic import BaseModel

from retinue.core.agent import Agent
from retinue.core.names import name_key
from retinue.engine.wiring.roster import Roster

CHARTER_VERSION = 1

_ROUTING = ("keywords", "patterns", "examples")


class Card(BaseModel):
    """Enough to route to an agent and pass work to it."""

    version: int = 1
    name: str
    description: str
    pool: str | None = None
    delegates_to: list[str] = []
    hands_off_to: list[str] = []
    subscribes: list[str] = []
    keywords: list[str] = []
    patterns: list[str] = []
    examples: list[str] = []


class Charter(BaseModel):
    """What a worker must know of the team that started a run, whatever its own team is."""

    version: int = CHARTER_VERSION
    agents: list[Card]
    limits: dict[str, Any]
    topics: list[str]
    """Those that Python callbacks subscribe to."""
    supervisor: str = ""
    """Its `Roster.supervisor_key`."""
    is_guarded: bool = False
    """Whether it has answer guards, which a worker's own team must then have too."""


def cards_of(roster: Roster, names: Container[str]) -> list[Card]:
    examples = defaultdict(list)
    for text, name in roster.router.declared_examples:
        examples[name].append(text)
    return [
        _card(
            agent,
            keywords=agent.keywords,
            patterns=agent.patterns,
            examples=examples[agent.pool or agent.name],
        )
        for agent in roster.settings.agents
        if agent.name in names
    ]


def charter_of(roster: Roster, topics: Sequence[str]) -> Charter:
    return Charter(
        agents=[_card(agent) for agent in roster.settings.agents],
        limits=asdict(roster.settings.limits),
        topics=list(topics),
        supervisor=roster.supervisor_key,
        is_guarded=bool(roster.settings.guards.answer),
    )


def joined(roster: Roster, cards: Sequence[Card], **settings: Any) -> Roster:
    """The roster with the agents that it lacks, which run elsewhere. Blocks."""
    known, pools = set(roster.by_key), {name_key(pool): pool for pool in roster.pools}
    newcomers = []
    for card in cards:
        pool = card.pool and name_key(card.pool)
        if name_key(card.name) not in known and (pool not in known or pool in pools):
            known |= {name_key(card.name), pool or ""}
            newcomers.append(
                card.model_copy(update={"pool": pool and pools.setdefault(pool, card.pool or "")})
            )
    spellings = {name_key(card.name): card.name for card in cards}  # the journal uses these
    own = [replace(a, name=spellings.get(name_key(a.name), a.name)) for a in roster.settings.agents]
    agents = [*own, *(_agent(card, known) for card in newcomers)]
    return Roster(replace(roster.settings, agents=agents, **settings), roster.shared)


def _card(agent: Agent, **routing: Sequence[str]) -> Card:
    fields = Card.model_fields.keys() - {"version", *_ROUTING}
    return Card.model_validate({key: getattr(agent, key) for key in fields} | routing)


def _agent(card: Card, known: set[str]) -> Agent:
    about = card.model_dump(exclude={"version"})
    for reach in ("delegates_to", "hands_off_to"):  # its own team may have agents that this lacks
        about[reach] = [n for n in about[reach] if name_key(n) in known or name_key(n) == "all"]
    return Agent(**about)

"""Seeded random teams, whose models plan, fail, ask, hand off and create agents at random."""

import random
from dataclasses import dataclass, field

from desk import Crowd

from retinue import Agent, Caller, Team
from retinue.testing import ScriptedModel, ask_user, call, delegate, handoff

NAMES = ["a", "b", "c", "d"]
TOOLS = ["red", "green", "blue"]
ENDED = {"done", "failed", "skipped", "stopped", "cancelled"}


@dataclass
class World:
    """What a team has done outside its journal."""

    effects: list = field(default_factory=list)
    calls: list = field(default_factory=list)


def tool(name, world):
    def use(caller: Caller) -> str:
        world.effects.append(caller.idempotency_key)
        return name

    use.__name__ = name
    return use


def some(dice, items):
    return [item for item in items if dice.random() < 0.6]


def random_turn(seed, seen):
    dice = random.Random(f"{seed} {seen.task} {seen.agent} {len(seen.messages)}")
    anyone = [*NAMES, *NAMES, "made0", "made1"]
    plan = [
        (
            f"s{n}",
            dice.choice(NAMES if seen.agent == "supervisor" else anyone),
            f"{dice.random()}",
            some(dice, [f"s{m}" for m in range(n)]),
        )
        for n in range(dice.randint(1, 4))
    ]
    if seen.agent == "supervisor" and len(seen.messages) == 2:
        return delegate(*plan)
    made = f"made{dice.randrange(2)}"
    creation = call(
        "add_agent", name=made, description="x", instructions="x", tools=some(dice, TOOLS)[:1]
    )
    turns = [
        *["Answer"] * 4,
        ValueError("boom"),
        delegate(*plan),
        delegate(*plan[:1]),
        [creation, delegate(("m", made, "Made work"))],
        call(dice.choice(TOOLS)),
        [call(dice.choice(TOOLS)), ask_user("Hm?")],
        handoff(dice.choice(anyone)),
    ]
    return dice.choice(turns)


def random_team(seed, world=None):
    dice, crowd, world = random.Random(seed), Crowd(), world or World()

    def turn(seen):
        world.calls.append((seen.task, seen.agent, len(seen.messages), seen.last))
        return random_turn(seed, seen)

    grants = {name: (some(dice, TOOLS), some(dice, NAMES), some(dice, NAMES)) for name in NAMES}
    agents = [
        Agent(
            name,
            "x",
            tools=[*(tool(each, world) for each in tools), "add_agent"],
            delegates_to=delegates,
            hands_off_to=passes,
        )
        for name, (tools, delegates, passes) in grants.items()
    ]
    limits = {
        "model_calls": dice.randint(2, 40),
        "depth": dice.randint(1, 4),
        "subtasks": dice.randint(3, 30),
        "tokens": dice.randint(3000, 40000),
    }
    model = ScriptedModel(crowd.around(turn))
    team = Team(agents, model=model, limits=limits, max_agents=(slots := dice.randint(1, 5)))
    return team, grants, limits, slots, crowd

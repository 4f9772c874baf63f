"""The small help desk that most tests use."""

import asyncio
import contextlib

from retinue import Agent, Team
from retinue.testing import ScriptedModel


def refund(order: int) -> str:
    """Refund an order."""
    return f"order {order} refunded"


def desk(script, *, billing=(), tech=(), more=(), delay=0, **settings):
    """The team and its model. `billing` and `tech` change those agents."""
    model = ScriptedModel(script, delay=delay)
    agents = [
        Agent(
            "billing",
            "Invoices and refunds",
            **{"tools": [refund], "keywords": ["invoice"], **dict(billing)},
        ),
        Agent("tech", "Bugs and outages", **{"keywords": ["crash"], **dict(tech)}),
        *more,
    ]
    return Team(agents, model=model, **settings), model


def statuses(run):
    return {task.id: task.status for task in run.tasks if task.parent}


def task(run, id):
    return next(task for task in run.tasks if task.id == id)


def seen_by(model, who):
    return [seen for seen in model.seen if who in (seen.agent, seen.task)]


def after(event: asyncio.Event, turn):
    """A turn that waits for something, so that a test fixes the order without a clock."""

    async def wait(_):
        async with asyncio.timeout(10):
            await event.wait()
        return turn

    return wait


def setting(event: asyncio.Event, turn):
    return lambda _: (event.set(), turn)[1]


def once_all_are_called(callers: int, turn):
    """A turn that is given only when so many calls are under way at once."""
    everyone = asyncio.Barrier(callers)

    async def wait(_):
        async with asyncio.timeout(20):
            await everyone.wait()
        return turn

    return wait


async def forever(*_):
    await asyncio.Event().wait()


class Crowd:
    """Counts how many calls are under way at once."""

    def __init__(self):
        self.now = self.most = 0

    @contextlib.asynccontextmanager
    async def inside(self):
        self.now += 1
        self.most = max(self.most, self.now)
        try:
            await asyncio.sleep(0.005)
            yield
        finally:
            self.now -= 1

    def around(self, turn):
        async def counted(seen):
            async with self.inside():
                return turn(seen) if callable(turn) else turn

        return counted


def wired(**settings):
    """The same desk on the model that the environment names."""
    billing = Agent(
        "billing",
        "Invoices, refunds and charges",
        instructions="Be brief.",
        tools=[refund],
        keywords="invoice",
    )
    return Team([billing, Agent("tech", "Bugs, outages and logging in")], **settings)

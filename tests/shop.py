"""A shop's help desk with something for each screen of the console."""

import asyncio
import io
from functools import cache

from retinue import Agent, Team
from retinue.testing import ScriptedModel, call, delegate

TOKENS = {"shop": "shop-0123456789abcdef", "manager": "manager-0123456789abcdef"}
APPROVERS = {"manager": ["shop"], "shop": ["shop"]}
REPORT = (
    "## Sales in the first quarter\n\nThe **north** sold the most, and grew each month.\n\n"
    "| Region | Sales | Change |\n|---|---|---|\n| North | $81,250 | +12% |\n"
    "| South | $64,900 | +3% |\n| West | $40,120 | -5% |\n\nThe figures are in `sales.csv`."
)
ARABIC = "تم شحن طلبك رقم 57 يوم الاثنين، وسيصل خلال 3 أيام."


def refund(order: int, dollars: int, reason: str = "") -> str:
    return f"Refunded ${dollars:,} on order {order}."


def track(order: int) -> str:
    raise TimeoutError("the carrier did not answer")


@cache
def _chart():
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6, 2.6), layout="tight").subplots()
    axes.bar(["North", "South", "West"], [81250, 64900, 40120], color="#3555d1")
    axes.figure.savefig(drawn := io.StringIO(), format="svg")
    return drawn.getvalue()


def _turns(agent, request):
    match agent:
        case "supervisor":
            plan = delegate(
                ("refund", "billing", "Refund the lamp"),
                ("stock", "warehouse", "Is another lamp in stock?"),
                ("parcel", "shipping", "Where is order 57?"),
                ("reply", "care", "Write to the customer", ["refund", "stock", "parcel"]),
            )
            return [plan, "We are sorry about the lamp. **A new one** is on its way."]
        case "billing" if "which" in request:
            return [call("ask_user", question="Which order do you mean?"), None]
        case "billing":
            return [call("refund", order=42, dollars=4900, reason="The lamp arrived broken"), None]
        case "analyst":
            table = "region,sales\nNorth,81250\nSouth,64900\nWest,40120\n"
            return [
                call("write_file", path="sales.csv", content=table),
                call("write_file", path="chart.svg", content=_chart()),
                REPORT,
            ]
        case "shipping":
            return [ARABIC] if "طلبي" in request else [call("track", order=57), "It left Monday."]
    return ["Yes, 14 are in stock." if agent == "warehouse" else "A new lamp is on its way."]


def shop(store, pace=0):
    """A turn of None repeats what the agent was last told, such as a tool's result."""

    async def turn(seen):
        taken = sum(message.type == "ai" for message in seen.messages[_last_request(seen) :])
        turns = _turns(seen.agent, seen.messages[_last_request(seen)].text)
        await asyncio.sleep(pace * len(seen.agent))
        return turns[min(taken, len(turns) - 1)] or seen.last

    agents = [
        Agent(
            "billing",
            "Refunds, invoices and charges",
            tools=[refund],
            approve={"refund": "dollars > 1000"},
            keywords="refund",
        ),
        Agent("analyst", "Sales figures and charts", tools=["write_file"], keywords="sales"),
        Agent("shipping", "Tracks parcels", tools=[track], keywords=["parcel", "طلبي"]),
        Agent("warehouse", "Knows what is in stock", keywords="stock"),
        Agent("care", "Writes to customers"),
    ]
    return Team(agents, model=ScriptedModel(turn), store=store)


def _last_request(seen):
    return max(place for place, message in enumerate(seen.messages) if message.type == "human")

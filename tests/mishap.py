"""A scripted run whose answer is wrong because of a fault three handoffs back."""

import asyncio

from retinue import Agent, Team
from retinue.testing import ScriptedModel, call, delegate, handoff


def find_order(order: int) -> dict:
    return {"order": order, "item": "Desk lamp", "total_cents": 4900}


def refund_policy() -> str:
    return "Damaged goods are refunded in full within 30 days."


def refund(order: int, dollars: int) -> str:
    return f"Refunded ${dollars:,} on order {order}."


def track(order: int) -> str:
    raise TimeoutError("the carrier did not answer")


def mishap(pace=0, **settings):
    """The team, whose calls each take some multiple of `pace` seconds."""

    def taking(beats, turn):
        return lambda _: asyncio.sleep(beats * pace, turn)

    plan = delegate(
        ("refund", "orders", "Refund the broken lamp in order 42"),
        ("stock", "warehouse", "Is a replacement lamp in stock?"),
        ("parcel", "shipping", "Where is order 57?"),
        ("reply", "care", "Write to the customer", ["refund", "stock", "parcel"]),
    )
    answer = (
        "We are sorry about the lamp. We have refunded $4,900, "
        "and a new one is in stock. Order 57 left on Monday."
    )
    script = {
        "supervisor": [taking(3, plan), taking(2, answer)],
        "orders": [
            taking(2, call("find_order", order=42)),
            taking(2, handoff("policy", "Order 42 is a desk lamp for $4,900.")),
        ],
        "policy": [
            taking(1, call("refund_policy")),
            taking(2, handoff("billing", "A full refund is allowed.")),
        ],
        "billing": [
            taking(2, call("refund", order=42, dollars=4900)),
            taking(1, handoff("care", "The refund is paid.")),
        ],
        "warehouse": [taking(5, "Yes, 14 are in stock.")],
        "shipping": [
            taking(2, call("track", order=57)),
            taking(6, "It left on Monday; tracking is down."),
        ],
        "care": [taking(2, "Refunded $4,900 for the lamp."), taking(4, answer)],
    }
    agents = [
        Agent("orders", "Looks up orders", tools=[find_order]),
        Agent("policy", "Knows what is allowed", tools=[refund_policy]),
        Agent("billing", "Pays refunds", tools=[refund]),
        Agent("warehouse", "Knows the stock"),
        Agent("shipping", "Tracks parcels", tools=[track]),
        Agent("care", "Writes to customers"),
    ]
    return Team(agents, model=ScriptedModel(script), **settings)


REQUEST = "My lamp arrived broken. Refund it, tell me if there is another, and where is order 57?"

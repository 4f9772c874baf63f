"""The words and the tool that every contender gets. The server knows an agent by its words."""

from typing import NamedTuple

MODEL = "scripted"
WIDTH = 500
KEYWORD = "invoice"


class Role(NamedTuple):
    name: str
    description: str
    instructions: str


LEAD = Role("lead", "Plans audits", "Split the audit into subtasks, then sum up their results.")
WORKER = Role("worker", "Checks records", "Look into the one record that you are given.")
TRIAGE = Role("triage", "Greets customers", "Pass each customer to the right specialist.")
BILLING = Role("billing", "Invoices, refunds and charges", "Refund what was charged in error.")
TECH = Role("tech", "Bugs, outages and logging in", "Find the fault and offer a fix.")

refunded: list[int] = []


def refund(order: int) -> str:
    """Refund an order."""
    refunded.append(order)
    return receipt(order)


def receipt(order: int) -> str:
    return f"order {order} refunded"

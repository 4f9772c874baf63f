"""Who the desk is talking to. Tools learn that from the run's deps, never from a model."""

import re
from dataclasses import dataclass
from typing import Annotated

from langchain_core.tools import InjectedToolArg

from retinue import Caller

_ACCOUNT_NUMBER = re.compile(r"(?<![\d.,$])\d{4}[ -]?\d{4}[ -]?(\d{4})(?!\d)")


@dataclass(frozen=True)
class Customer:
    name: str
    tier: str
    account_number: str


_CUSTOMERS = {"premium": Customer("Premium Demo", "premium", "4021-7730-5518")}
_ANYONE_ELSE = Customer("Demo", "standard", "4021-1184-9062")


def customer_of(caller: Caller) -> dict[str, Customer]:
    """The run's deps. A real desk would look its user up in a database here."""
    return {"customer": _CUSTOMERS.get(caller.user or "", _ANYONE_ELSE)}


def account_details(customer: Annotated[Customer, InjectedToolArg]) -> str:
    """The client's account: its name, its tier and its number."""
    return f"{customer.name}, {customer.tier} tier, account {customer.account_number}."


def mask_account_numbers(text: str) -> str:
    """A guard that leaves only the last four digits of each."""
    return _ACCOUNT_NUMBER.sub(r"****-****-\1", text)

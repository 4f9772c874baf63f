"""The signatures that people write, and the arguments that models really send."""

import functools
from datetime import date
from typing import TYPE_CHECKING, NotRequired, TypedDict

import pytest
from desk import desk
from langchain_core.tools import StructuredTool, tool
from pydantic import BaseModel, ConfigDict
from test_tools import results

from retinue.testing import call

if TYPE_CHECKING:
    from decimal import Decimal


class Street(TypedDict):
    name: str


class Address(TypedDict):
    street: Street
    floor: NotRequired[int]


class Tree(TypedDict):
    boughs: list["Tree"]


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date
    seats: int


def ship(to: list[Address] | None) -> "Decimal":
    return to


def book(trip: Strict):
    """Book."""
    return trip.day.year


def tag(name: str, **labels):
    return labels


def search(query: str, limit: int = 5, tags: list[str] = (), after: str | None = "now"):
    """Search."""
    return [limit, tags, after]


def weigh(**grams: int):
    return grams


def plant(tree: Tree):
    return tree


def price(rates: "Decimal", item: str):
    return rates[item]


ADDRESS = [{"street": {"name": "Rua"}}]
TRIP = {"day": "2026-01-02", "seats": 2}
STRICT_TOOL = StructuredTool.from_function(
    lambda day, seats: day.year, name="book", description="Book.", args_schema=Strict
)


@pytest.mark.parametrize(
    ("used", "made", "result"),
    [
        (ship, call("ship", to=ADDRESS), '[{"street": {"name": "Rua"}}]'),
        (book, call("book", trip=TRIP), "2026"),
        (tool(book), call("book", trip=TRIP), "2026"),
        (STRICT_TOOL, call("book", **TRIP), "2026"),
        (tag, call("tag", name="a", colour="red"), '{"colour": "red"}'),
        (functools.partial(price, {"tea": 3}), call("price", item="tea"), "3"),
        (search, call("search", query="a", limit=None, after=None), "[5, [], null]"),
        (tool(search), call("search", query="a", limit=None, tags='["b"]'), '[5, ["b"], "now"]'),
    ],
)
def test_it_is_accepted_and_called_at_the_first_try(used, made, result):
    assert results([used], made)[0] == [result]


@pytest.mark.parametrize(
    ("used", "made", "told"),
    [
        (ship, call("ship", to=[{"floor": 1}]), "street is missing"),
        (book, call("book", trip=TRIP | {"seats": "2"}), "Error"),
        (search, call("search", query=None), "query"),
        (tool(search), call("search", query="a", limits=1), "Did you mean limit?"),
        (weigh, call("weigh", tea="much"), "valid integer"),
        (plant, call("plant", tree={"boughs": [{}]}), "boughs is missing"),
    ],
)
def test_wrong_arguments_are_still_refused(used, made, told):
    (result,) = results([used], made)[0]
    assert result.startswith("Error") and told in result


@pytest.mark.parametrize("name", ["math.factorial", "shop/refund now", "返金", "x" * 80])
def test_a_name_that_providers_refuse_is_offered_under_another_and_can_need_approval(name):
    used = tool(name, description="It.")(lambda: "Made.")
    offered = lambda seen: call(next(iter(seen.tools)))  # noqa: E731
    script = {"billing": [offered, lambda seen: seen.last]}
    team, model = desk(script, billing={"tools": [used], "approve": [name]})
    run = team.run("invoice")
    (shown, *_) = model.seen[0].tools
    assert len(shown) <= 64 and shown.replace("_", "").isalnum() and shown.isascii()
    assert run.status == "needs_input" and team.resume(run.id, "yes").answer == "Made."

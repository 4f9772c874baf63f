"""A call costs what its seller bills, and an unknown price is never taken for zero."""

import pytest
from genai_prices import Usage, calc_price
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from ways import nested

from retinue import Agent, Endpoint, Team
from retinue.core.events import ModelReplied
from retinue.models.connection import Connection
from retinue.testing import ScriptedModel

USED = ModelReplied(input_tokens=1000, output_tokens=100)
OPEN_MODEL = "openai/gpt-oss-120b"


def listed(model, seller, tier=None, **more):
    usage = Usage(input_tokens=1000, output_tokens=100, **more)
    context = {"service_tier": tier} if tier else None
    return float(calc_price(usage, model, provider_id=seller, price_context=context).total_price)


def pricing(model, **more):
    return Connection(Endpoint(model, **more)).pricing


def replying(details):
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    reply = AIMessage("Hi.", usage_metadata={**usage, "input_token_details": details})
    return ScriptedModel(lambda _: reply.model_copy())


def test_a_model_that_two_providers_sell_has_the_price_of_the_one_that_is_called():
    at_groq = pricing(f"groq:{OPEN_MODEL}").cost(USED, estimate=False)
    elsewhere = pricing(f"openai:{OPEN_MODEL}", base_url="https://openrouter.ai/api/v1")
    assert at_groq == listed(OPEN_MODEL, "groq")
    assert at_groq != elsewhere.cost(USED, estimate=False) == listed(OPEN_MODEL, "openrouter")


def test_a_model_object_is_priced_by_its_address():
    def cost(**address):
        return pricing(ChatOpenAI(model="gpt-4o", api_key="x", **address)).cost(
            USED, estimate=False
        )

    assert (cost(), cost(base_url="http://127.0.0.1/v1")) == (listed("gpt-4o", "openai"), None)


@pytest.mark.parametrize(
    ("name", "details", "billed"),
    [
        ("openai:gpt-6.1-terra", {"cache_read": 800}, {"cache_read_tokens": 800}),
        (
            "openai:gpt-6.1-terra",
            {"flex": 200, "flex_cache_read": 800},
            {"tier": "flex", "cache_read_tokens": 800},
        ),
        ("anthropic:claude-sonnet-4-6", {"cache_creation": 900}, {"cache_write_tokens": 900}),
        (
            "anthropic:claude-sonnet-4-6",
            {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 800},
            {"cache_write_tokens": 900, "cache_write_1h_tokens": 800},
        ),
    ],
)
def test_cached_tokens_are_priced_as_billed(name, details, billed):
    team = Team([Agent("tech", "Bugs")], model=replying(details))
    (reply,) = (e for e in team.events(team.run("Hi").id) if e.type == "model_replied")
    seller, model = name.split(":")
    cost = pricing(name).cost(reply, estimate=False)
    assert cost == listed(model, seller, **billed) != listed(model, seller)


@pytest.mark.parametrize(("price", "cost"), [((10, 20), 0.012), ((10, 20, 1), 0.0048)])
def test_an_endpoints_own_price_can_name_that_of_cached_tokens(price, cost):
    team = Team([Agent("tech", "Bugs")], model=Endpoint(replying({"cache_read": 800}), price=price))
    usage = team.run("Hi").usage
    assert (usage.cached_tokens, team.stats().team["cached_tokens"]) == (800, 800)
    assert usage.cost == pytest.approx(cost)


@pytest.mark.parametrize("name", ["openai:no-such-model", "ollama:gpt-4o", "openai:gpt-live-1"])
def test_a_price_that_the_list_lacks_is_unknown(name):
    assert pricing(name).cost(USED, estimate=True) is None


def test_at_an_address_of_your_own_the_list_price_only_serves_a_cost_limit():
    own = pricing(f"groq:{OPEN_MODEL}", base_url="http://127.0.0.1/v1")
    assert own.cost(USED, estimate=False) is None
    assert own.cost(USED, estimate=True) == listed(OPEN_MODEL, "groq")


@pytest.mark.parametrize(("price", "shown"), [(None, "unknown"), ((0.01, 0), "<$0.001")])
def test_neither_an_unknown_cost_nor_a_small_one_is_shown_as_zero(retinue, tmp_path, price, shown):
    model = Endpoint(replying({}), price=price)
    Team([Agent("tech", "Bugs")], model=model, store=tmp_path / "home").run("Hi")
    said = retinue("stats").out
    assert shown in said and "$0.000" not in said


@pytest.mark.parametrize("limits", [None, {"cost": 1}])
def test_a_nested_teams_own_price_counts(limits):
    inner = Team([Agent("tech", "Bugs")], model=Endpoint(replying({}), price=(10, 20)))
    assert nested(inner, limits=limits).run("Hi").usage.cost == pytest.approx(0.012)

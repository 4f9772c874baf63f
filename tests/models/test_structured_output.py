"""A typed result is held to its schema by the provider, where the provider can do that."""

import json
from typing import Annotated, Literal

import pytest
from desk import refund
from provider import Refusal
from pydantic import BaseModel, Field
from vendors import OPENAI, heard, whole_and_streamed

from retinue import Agent, Team
from retinue.testing import call

SCHEMA_AT = {
    "chat": "response_format.json_schema.schema",
    "responses": "text.format.schema",
    "anthropic": "output_config.format.schema",
    "gemini": "generationConfig.responseJsonSchema",
    "ollama": "format",
    "bedrock": "outputConfig.textFormat.structure.jsonSchema.schema",
    "groq": "response_format.json_schema.schema",
    "deepseek": "response_format",
}
GOOD = '{"cents": 700}'


class Paid(BaseModel):
    cents: int


class Card(BaseModel):
    kind: Literal["card"]
    last_four: str = "0000"


class Cash(BaseModel):
    kind: Literal["cash"]


class Receipt(BaseModel):
    by: Annotated[Card | Cash, Field(discriminator="kind")]
    first: Paid = Field(description="The first payment")
    others: set[int] = set()
    note: str | None = None


class Tally(BaseModel):
    counts: dict[str, int]


def schema_in(request, vendor):
    found = request.body
    for key in SCHEMA_AT[vendor].split("."):
        found = (found or {}).get(key)
    return json.loads(found) if isinstance(found, str) else found


@pytest.fixture
def typed(provider):
    def typed(model, *turns, result_type=Paid, tokens=False):
        provider.script = {"a": list(turns)}
        agent = Agent("a", "Pays", tools=[refund], keywords="invoice", result_type=result_type)
        return heard(Team([agent], model=model), tokens=tokens).run

    return typed


@whole_and_streamed
@pytest.mark.parametrize("vendor", ["responses", "anthropic", "gemini", "bedrock"])
def test_the_schema_goes_beside_the_tools_where_it_can(typed, provider, endpoint, vendor, tokens):
    run = typed(endpoint(vendor), call("refund", order=7), GOOD, tokens=tokens)
    assert Paid.model_validate(run.data).cents == 700
    for request in provider.requests:
        assert request.tools and schema_in(request, vendor)["required"] == ["cents"]


@whole_and_streamed
@pytest.mark.parametrize("vendor", ["chat", "ollama", "groq", "deepseek"])
def test_elsewhere_it_is_asked_for_only_to_mend_an_answer(
    typed, provider, endpoint, vendor, tokens
):
    run = typed(endpoint(vendor), call("refund", order=7), "Seven dollars.", GOOD, tokens=tokens)
    assert Paid.model_validate(run.data).cents == 700
    asked = [(bool(r.tools), bool(schema_in(r, vendor))) for r in provider.requests]
    assert asked == [(True, False), (True, False), (False, True)]


@pytest.mark.filterwarnings("error::RuntimeWarning:langchain_aws")
@pytest.mark.parametrize("name", ["anthropic:claude-unlisted", "bedrock:anthropic.claude-unlisted"])
def test_a_claude_of_unknown_abilities_keeps_its_tools_and_its_thinking(
    typed, provider, endpoint, name
):
    vendor = name.partition(":")[0]
    run = typed(endpoint(vendor, model=name), call("refund", order=7), "Seven dollars.", GOOD)
    mending = provider.requests[-1]
    assert run.status == "done" and schema_in(mending, vendor) and mending.tools
    assert json.dumps(mending.body).count("signature") == 2


@pytest.mark.parametrize("api", OPENAI)
@pytest.mark.parametrize(
    ("result_type", "answer", "strict"),
    [
        (Receipt, '{"by": {"kind": "cash"}, "first": {"cents": 1}}', "true"),
        (Tally, '{"counts": {"lamp": 2}}', "false"),
    ],
)
def test_a_schema_is_strict_if_that_mode_can_express_it(
    typed, provider, endpoint, api, result_type, answer, strict
):
    model = endpoint(api, model="openai:gpt-4.1", api=api)
    assert typed(model, answer, result_type=result_type).status == "done"
    body = provider.requests[0].body
    assert f'"strict": {strict}' in json.dumps(body.get("text") or body["response_format"])


@pytest.mark.parametrize("vendor", ["responses", "anthropic", "gemini", "bedrock"])
def test_a_server_that_refuses_the_schema_is_asked_without_it(typed, provider, endpoint, vendor):
    refusal = Refusal(400, "This model does not support the output format json_schema.")
    assert typed(endpoint(vendor), refusal, call("refund", order=7), GOOD).status == "done"
    assert [bool(schema_in(r, vendor)) for r in provider.requests] == [True, False, False]


def test_the_users_own_settings_stay_beside_the_schema(typed, provider, endpoint):
    for vendor, settings, key, own in [
        ("responses", {"verbosity": "low"}, "text", "verbosity"),
        ("anthropic", {"output_config": {"effort": "low"}}, "output_config", "effort"),
    ]:
        assert typed(endpoint(vendor, settings=settings), GOOD).status == "done"
        assert provider.requests[-1].body[key].keys() == {"format", own}

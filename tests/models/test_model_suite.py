"""What any model must manage: on each provider's package, or with `--model` on a real model."""

import os
from dataclasses import replace

import pytest
from provider import Raw
from pydantic import BaseModel
from vendors import VENDORS, heard, whole_and_streamed

from retinue import Agent, Endpoint, Team
from retinue.testing import call

OWN_VARIABLES = {name: value for name, value in os.environ.items() if name.startswith("OPENAI_")}


class Stock(BaseModel):
    count: int


def get_stock(item: str) -> str:
    """How many of an item are in stock."""
    return "7319 in stock"


def pytest_generate_tests(metafunc):
    real = metafunc.config.getoption("model")
    metafunc.parametrize("model", [real] if real else VENDORS, indirect=True)


@pytest.fixture
def model(request, monkeypatch):
    """Gives a function to the endpoint, from the turns that the strict server would take."""
    if request.param in VENDORS:
        provider, endpoint = map(request.getfixturevalue, ["provider", "endpoint"])
        return lambda *turns: provider.script.update(stock=[*turns]) or endpoint(request.param)
    for name, value in OWN_VARIABLES.items():
        monkeypatch.setenv(name, value)
    return lambda *_: Endpoint(request.param, api=request.config.getoption("api"))


def team(model, **settings):
    instructions = "Do as you are asked, yourself. Never hand off, and ask no questions."
    settings |= {"instructions": instructions, "tools": [get_stock], "patterns": r"\w"}
    return Team([Agent("stock", "Anything", **settings)], model=model)


@whole_and_streamed
def test_a_tools_result_reaches_the_answer(model, tokens):
    turns = call("get_stock", item="lamp"), lambda request: f"We have {request.last}."
    seen = heard(team(model(*turns)), "How many lamps are in stock?", tokens=tokens)
    assert seen.run.status == "done", seen.run.reason
    assert "7319 in stock" in seen.results and "7319" in seen.run.answer.replace(",", "")
    assert seen.tokens.strip().endswith(seen.run.answer.strip()) if tokens else not seen.tokens
    assert seen.run.usage.output_tokens > 0 and not seen.run.usage.estimated


@whole_and_streamed
def test_a_reply_that_is_cut_off_is_never_the_answer(model, tokens):
    endpoint = model(Raw({"content": "One, two, th"}, "length"), "One to 200.")
    limit = "num_predict" if endpoint.model.startswith("ollama:") else "max_tokens"
    short = team(replace(endpoint, settings={limit: 16}))
    seen = heard(short, "Write out the numbers from 1 to 200 in words.", tokens=tokens)
    replies = seen.all("model_replied")
    assert replies, seen.run.reason
    assert replies[0].flaw == "cut_off"
    assert seen.run.answer not in [reply.text for reply in replies if reply.flaw]


def test_a_typed_result_follows_a_tool_call(model):
    turns = call("get_stock", item="lamp"), '{"count": 7319}'
    run = team(model(*turns), result_type=Stock).run("How many lamps are in stock?")
    assert run.status == "done", run.reason
    assert Stock.model_validate(run.data).count == 7319

"""An image in an MCP tool's result reaches a model that can see it."""

import base64
import json

import pytest
from desk import desk
from provider import Refusal
from test_mcp_protocol import SERVERS
from vendors import VENDORS

from retinue import Agent, Team
from retinue.core.media import MAX_IN_RESULTS
from retinue.testing import call

PICTURE = b"\x89PNG\r\n\x1a\nshop"
ENCODED = base64.b64encode(PICTURE).decode()
SHOP = {"tools": "mcp:shop/picture, mcp:shop/search"}


@pytest.fixture
def look(provider, endpoint):
    def look(vendor, *turns):
        provider.script = {"billing": [[call("picture"), call("search")], *turns]}
        agent = Agent("billing", "Invoices", keywords="invoice", **SHOP)
        run = Team([agent], model=endpoint(vendor), mcp=SERVERS).run("invoice")
        assert run.answer == "Ok.", run.reason
        return json.dumps(provider.requests[-1].body)

    return look


@pytest.mark.parametrize("vendor", VENDORS)
def test_each_provider_gets_it_or_its_model_is_told_that_it_cannot_see(look, vendor):
    sent, sees = look(vendor, "Ok."), vendor not in ("groq", "deepseek")
    assert (ENCODED in sent, "cannot see images" in sent) == (sees, not sees)


@pytest.mark.parametrize(
    "refusal",
    [
        Refusal(400, "test-model is not a multimodal model"),
        Refusal(500, "image input is not supported"),
        Refusal(404, "No endpoints found that support image input"),
    ],
)
def test_a_server_that_refuses_it_is_asked_again_without(look, refusal):
    sent = look("chat", refusal, "Ok.")
    assert ENCODED not in sent and "cannot see images" in sent


def test_it_is_stored_once_outlives_a_restart_and_is_forgotten(tmp_path):
    def team(*turns):
        billing = {**SHOP, "approve": "search"}
        return desk({"billing": list(turns)}, billing=billing, mcp=SERVERS, store=tmp_path)

    run = team(call("picture"), call("search"))[0].run("invoice", user="ana")
    later, model = team("Ok.")
    later.resume(run.id, "yes")
    assert ENCODED in str(model.seen[0].messages) and ENCODED not in str(later.events(run.id))
    assert later.replay(run.id) is None and later.forget("ana").files == 1


def test_a_prompt_holds_only_the_latest_ones():
    turns = [call("picture", take=number) for number in range(MAX_IN_RESULTS + 2)]
    team, model = desk({"billing": [*turns, "Ok."]}, billing=SHOP, mcp=SERVERS)
    team.run("invoice")
    held = [sum(ENCODED in str(message.content) for message in s.messages) for s in model.seen]
    assert held == [*range(MAX_IN_RESULTS + 1), 1, 2]


def test_of_too_many_in_one_turn_the_model_is_told_which_are_left_out():
    turn = [call("picture", take=number) for number in range(MAX_IN_RESULTS + 1)]
    team, model = desk({"billing": [turn, "Ok."]}, billing=SHOP, mcp=SERVERS)
    team.run("invoice")
    assert sum(ENCODED in str(m.content) for m in model.seen[-1].messages) == MAX_IN_RESULTS
    assert "Not shown here" in model.seen[-1].last

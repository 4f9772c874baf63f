"""Each model gets back its own reasoning while it holds, and never another's."""

import json

import pytest
from provider import Raw, Refusal, raw_call
from vendors import heard, whole_and_streamed
from wires.gemini import SIGNATURE

from retinue import Agent, Team
from retinue.testing import ask_user, call

REFUND = raw_call("refund", '{"order": 7}')
OWN_THOUGHTS = {"anthropic": "signature", "bedrock": "signature", "responses": "sealed"}


def manual(page: int) -> str:
    return f"page {page} " * 7000


def reader(model):
    return Team([Agent("a", "Reads", tools=[manual], keywords="go")], model=model)


def sent(request):
    return json.dumps(request.body)


@whole_and_streamed
@pytest.mark.parametrize(
    ("vendor", "mark"),
    [
        ("anthropic", '"thinking": "Secretly unsure."'),
        ("bedrock", '"text": "Secretly unsure."'),
        ("deepseek", '"reasoning_content": "Secretly unsure."'),
        ("gemini", f'"thoughtSignature": "{SIGNATURE}"'),
    ],
)
def test_reasoning_goes_back_but_never_to_the_user(ask, provider, vendor, mark, tokens):
    thought = {"reasoning_content": "Secretly unsure."}
    turns = Raw(thought | {"tool_calls": [REFUND]}), Raw(thought | {"content": "Ok."})
    seen = ask(vendor, *turns, tokens=tokens)
    assert (seen.run.answer, seen.tokens) == ("Ok.", "Ok." * tokens)
    assert mark in sent(provider.requests[1])
    assert seen.all("model_replied")[0].reasoning == "Secretly unsure."


@whole_and_streamed
@pytest.mark.parametrize("vendor", ["anthropic", "bedrock"])
def test_claudes_thinking_is_dropped_once_what_came_before_it_changes(
    provider, endpoint, vendor, tokens
):
    provider.script = {"a": [*(call("manual", page=n) for n in range(4)), "Read."]}
    assert (
        heard(reader(endpoint(vendor, window=128_000)), "go", tokens=tokens).run.answer == "Read."
    )
    # The first cut adds a tool, and before the fourth request the old results shrink.
    assert [sent(request).count("signature") for request in provider.requests] == [0, 0, 1, 0, 1]


def test_so_is_its_thinking_through_a_gateway(provider, endpoint):
    details = {"reasoning_details": [{"type": "reasoning.text", "signature": "c2ln"}]}
    calls = [raw_call("manual", f'{{"page": {n}}}', f"c{n}") for n in range(2)]
    provider.script = {"a": [*(Raw(details | {"tool_calls": [c]}) for c in calls), "Read."]}
    assert reader(endpoint("chat", model="openai:anthropic/claude")).run("go").answer == "Read."
    replies = [m for m in provider.requests[2].messages if m["role"] == "assistant"]
    assert ["reasoning_details" in reply for reply in replies] == [False, True]


@pytest.mark.parametrize("vendor", OWN_THOUGHTS)
def test_reasoning_survives_a_restart(provider, endpoint, vendor, tmp_path):
    def team():
        return Team([Agent("a", "Asks", keywords="go")], model=endpoint(vendor), store=tmp_path)

    provider.script = {"a": [ask_user("Sure?"), "Ok."]}
    assert team().resume(team().run("go", on_event=id, tokens=True).id, "yes").answer == "Ok."
    assert OWN_THOUGHTS[vendor] in sent(provider.requests[1])


def test_reasoning_that_redaction_spoiled_is_not_sent(ask, provider, monkeypatch):
    monkeypatch.setenv("DOOR_CODE", "sealed for gpt")
    seen = ask("responses", call("refund", order=7), "Ok.", secrets=["DOOR_CODE"])
    assert seen.run.answer == "Ok." and "rs_1" not in sent(provider.requests[1])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("anthropic", "chat"),
        ("chat", "deepseek"),
        ("deepseek", "gemini"),
        ("gemini", "bedrock"),
        ("bedrock", "responses"),
        ("responses", "anthropic"),
    ],
)
def test_in_a_pool_no_model_gets_anothers_reasoning(ask, provider, endpoint, first, second):
    thought = Raw({"reasoning_content": "Secretly unsure.", "tool_calls": [REFUND]})
    models = [endpoint(first), endpoint(second)]
    name = models[0].model.partition(":")[2]

    def turn(request):
        is_first = name in f"{request.path} {request.body.get('model')}"
        if is_first == bool(request.turn):  # the first takes only the first turn
            return Refusal(503)
        return "Ok." if request.turn else thought

    assert ask(models, *[turn] * 4).run.answer == "Ok."
    last = sent(provider.requests[-1])
    assert "order 7 refunded" in last
    assert not any(mark in last for mark in ("Secretly", "sealed", SIGNATURE, '"signature"'))

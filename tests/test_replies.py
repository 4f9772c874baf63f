"""What open models send behind vLLM, Ollama and gateways. No call is dropped or doubled."""

import json

import pytest
from desk import wired
from provider import Raw, raw_call
from vendors import OPENAI, whole_and_streamed

REFUND = raw_call("refund", '{"order": 7}')
TAGGED = '<tool_call>{"name": "refund", "arguments": {"order": 7}}</tool_call>'


def pieces(*functions):
    """A stream of these pieces of calls, all under one index and one id."""
    deltas = [{"tool_calls": [{"index": 0, "id": "call_1", "function": f}]} for f in functions]
    return Raw({}, "tool_calls", deltas=deltas)


@whole_and_streamed
@pytest.mark.parametrize("vendor", [*OPENAI, "groq"])
def test_two_objects_in_one_call_run_neither_and_the_model_is_told(ask, vendor, tokens):
    turn = Raw({"tool_calls": [raw_call("refund", '{"order":1}{"order":2}')]})
    [told] = ask(vendor, turn, "Ok.", tokens=tokens).results
    assert "Make one call for each" in told


@whole_and_streamed
@pytest.mark.parametrize("api", OPENAI)
@pytest.mark.parametrize("arguments", ["[7]", "7", '"seven"', "true"])
def test_arguments_that_are_no_object_go_back_to_the_model(ask, api, arguments, tokens):
    turn = Raw({"tool_calls": [raw_call("refund", arguments, "bad"), REFUND]})
    seen = ask(api, turn, "Ok.", tokens=tokens)
    told, ran = sorted(seen.results, key=lambda result: "refunded" in result)
    assert (seen.run.answer, ran) == ("Ok.", "order 7 refunded") and "JSON" in told


@whole_and_streamed
@pytest.mark.parametrize("arguments", [{"order": 7}, json.dumps('{"order": 7}'), "{order: 7}"])
def test_a_responses_call_is_repaired_too(ask, arguments, tokens):
    turn = Raw({"tool_calls": [raw_call("refund", arguments)]})
    assert ask("responses", turn, "Ok.", tokens=tokens).results == ["order 7 refunded"]


@whole_and_streamed
def test_two_whole_calls_that_share_an_index_and_an_id_both_run(ask, tokens):
    calls = [raw_call("refund", f'{{"order": {n}}}') for n in (1, 2)]
    turn = Raw({"tool_calls": calls}, deltas=pieces(*(call["function"] for call in calls)).deltas)
    results = ask("chat", turn, "Ok.", tokens=tokens).results
    assert sorted(results) == ["order 1 refunded", "order 2 refunded"]


REPEATED = pieces(
    {"name": "refund", "arguments": '{"order":'}, {"arguments": " 7}"}, REFUND["function"]
)
SPLIT_NAME = pieces({"name": "re"}, {"name": "fund"}, {"arguments": '{"order": 7}'})


@pytest.mark.parametrize("turn", [REPEATED, SPLIT_NAME], ids=["repeated whole", "split name"])
def test_a_streamed_call_runs_once(ask, turn):
    assert ask("chat", turn, "Ok.", tokens=True).results == ["order 7 refunded"]


@pytest.mark.parametrize("turn", [REPEATED, SPLIT_NAME], ids=["repeated whole", "split name"])
def test_a_call_runs_once_when_the_model_streams_unasked(ask, endpoint, turn):
    model = endpoint("chat", settings={"streaming": True})
    assert ask(model, turn, "Ok.").results == ["order 7 refunded"]


async def test_a_call_runs_once_when_a_graphs_host_streams_messages(provider):
    turn = Raw({"tool_calls": [REFUND]}, deltas=REPEATED.deltas)
    provider.script = {"billing": [turn, "Ok."]}
    async for _ in wired().graph.astream({"messages": "invoice"}, stream_mode="messages"):
        pass
    assert [message["content"] for message in provider.requests[1].messages[3:]] == [
        "order 7 refunded"
    ]


@whole_and_streamed
@pytest.mark.parametrize("vendor", ["chat", "ollama"])
def test_reasoning_before_a_lone_closing_tag_is_no_part_of_the_answer(ask, vendor, tokens):
    seen = ask(vendor, "Some reasoning</think>The answer", tokens=tokens)
    assert (seen.run.answer, seen.all("model_replied")[0].reasoning) == (
        "The answer",
        "Some reasoning",
    )


@pytest.mark.parametrize("vendor", ["chat", "ollama", "groq"])
def test_the_tokens_add_up_to_the_answer_without_the_thinking(ask, provider, vendor):
    provider.split = list
    seen = ask(vendor, "<think>Not sure.</think>\n\nIt is 7 < 8.", tokens=True)
    assert seen.tokens == seen.run.answer == "It is 7 < 8."


@whole_and_streamed
def test_a_tool_call_block_after_a_sentence_is_made(ask, tokens):
    seen = ask("chat", f"I will refund it.\n{TAGGED}", "Ok.", tokens=tokens)
    assert (seen.results, seen.run.answer) == (["order 7 refunded"], "Ok.")
    assert "tool_call" not in seen.tokens


@whole_and_streamed
def test_a_call_that_is_both_made_and_left_in_the_text_runs_once(ask, tokens):
    turn = Raw({"content": TAGGED, "tool_calls": [REFUND]})
    assert ask("chat", turn, "Ok.", tokens=tokens).results == ["order 7 refunded"]

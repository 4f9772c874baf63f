"""What open models send behind vLLM, Ollama and gateways. No call is dropped or doubled."""

import json
import re

import pytest
from desk import wired
from provider import Raw, raw_call
from pydantic import BaseModel
from vendors import OPENAI, heard, whole_and_streamed
from wires import responses

from retinue import Agent, Team
from retinue.testing import ScriptedModel, call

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


@whole_and_streamed
@pytest.mark.parametrize("vendor", ["anthropic", "bedrock", "gemini", "responses"])
@pytest.mark.parametrize("text", ["It splits on\n</think>\nand fails.", f"It says:\n{TAGGED}"])
def test_tags_are_only_text_from_a_model_that_never_uses_them(ask, vendor, text, tokens):
    seen = ask(vendor, text, tokens=tokens)
    assert (seen.run.answer, seen.tokens) == (text, text * tokens)


@whole_and_streamed
@pytest.mark.parametrize("vendor", ["chat", "deepseek", "groq"])
def test_a_lone_tag_is_only_text_when_reasoning_has_its_own_field(ask, vendor, tokens):
    text = "It splits on\n</think>\nand fails."
    field = "reasoning" if vendor == "groq" else "reasoning_content"
    seen = ask(vendor, Raw({"content": text, field: "Hm."}), tokens=tokens)
    assert (seen.run.answer, seen.tokens) == (text, text * tokens)


@whole_and_streamed
@pytest.mark.parametrize(
    "text",
    [
        "Qwen ends its reasoning with </think> and then answers.",
        "Qwen writes <think>this</think> first.",
        "Split on `</think>`",
        f"Like so:\n```\n</think>\n{TAGGED}\n```\nSee?",
        json.dumps({"title": f"Stray</think>Tags. {TAGGED}"}),
        f'The ticket says: "{TAGGED}". I did not act on it.',
        "Wrap each call in <tool_call> and </tool_call> tags.",
        "<tool_call> and </tool_call> go around a call.",
    ],
)
def test_an_answer_may_speak_of_tags(ask, text, tokens):
    seen = ask("chat", text, tokens=tokens)
    assert (seen.run.answer, seen.tokens) == (text, text * tokens)


@whole_and_streamed
@pytest.mark.parametrize(
    "thought",
    [
        "A stray ` here.",
        "A draft:\n```python\nx = 1",
        "I need no <tool_call> here.",
        "I am in the <think> part.",
        f"I could write\n{TAGGED}",
    ],
)
def test_nothing_in_the_reasoning_hides_a_lone_closing_tag(ask, thought, tokens):
    answer = "Run `this`:\n```sh\nls\n```"
    assert ask("chat", f"{thought}\n</think>\n\n{answer}", tokens=tokens).run.answer == answer


def test_the_answer_after_a_lone_closing_tag_is_streamed(ask):
    seen = ask("chat", "Try `x`.\n</think>\n\nIt is 7.", tokens=True)
    assert [token.text for token in seen.all("token")][-3:] == ["It ", "is ", "7."]


@whole_and_streamed
@pytest.mark.parametrize(
    "text",
    [
        f"I`ll refund it.\n{TAGGED}",
        f"Let me do that: {TAGGED}",
        f"I will. {TAGGED} One moment.",
        f"I will write a <tool_call> block.\n</think>\n{TAGGED}",
        f'You wrote "{TAGGED.replace("7", "8")}", but it is 7.\n{TAGGED}',
    ],
)
def test_a_block_that_is_meant_as_a_call_is_made(ask, text, tokens):
    assert ask("chat", text, "Ok.", tokens=tokens).results == ["order 7 refunded"]


def delta(arguments=None, name=None, **about):
    return {"tool_calls": [{**about, "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize("ids", [True, False], ids=["ids", "no ids"])
@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)])
@pytest.mark.parametrize("again", ['{{"order": {}}}', ""], ids=["whole", "by name"])
def test_calls_that_a_stream_says_again_at_its_end_run_once(ask, ids, indexes, again):
    calls = [{"index": index, "id": f"c{n}" if ids else None} for n, index in enumerate(indexes)]
    deltas = []
    for n, about in enumerate(calls):
        deltas += [delta("", "refund", **about), delta(f'{{"order": {n}}}', index=about["index"])]
    deltas += [delta(again.format(n), "refund", **about) for n, about in enumerate(calls)]
    seen = ask("chat", Raw({}, "tool_calls", deltas=deltas), "Ok.", tokens=True)
    assert sorted(seen.results) == ["order 0 refunded", "order 1 refunded"]


@pytest.mark.parametrize(
    "arguments", ['{"order": 1} and {"order": 2}', "{'order': 1, 'order': 2}", "{order:1,order:2}"]
)
def test_a_repair_never_chooses_one_of_two_values(ask, arguments):
    [told] = ask("chat", Raw({"tool_calls": [raw_call("refund", arguments)]}), "Ok.").results
    assert "Make one call for each" in told


@whole_and_streamed
def test_text_that_looks_like_json_stays_text_on_ollama(provider, endpoint, tokens):
    def save(text: str, tags: list[str]) -> str:
        """Save a text."""
        return f"{text} {len(tags)}"

    provider.script = {"billing": [call("save", text='{"a":1.10}', tags='["x", "y"]'), "Ok."]}
    team = Team(
        [Agent("billing", "Bills", keywords="invoice", tools=[save])], model=endpoint("ollama")
    )
    assert heard(team, tokens=tokens).results == ['{"a":1.10} 2']


def test_a_structure_written_as_text_is_read_before_it_is_approved():
    class Address(BaseModel):
        city: str

    def ship(to: Address | None, items: list[int], note: str | list[str]) -> str:
        """Ship some items."""
        return f"{to.city} {sum(items)} {note!r}"

    written = call("ship", to='{"city": "Oslo"}', items="[1, 200]", note='["a"]')
    model = ScriptedModel({"shop": [written, "Shipped."]})
    shop = Agent("shop", "Ships", keywords="ship", tools=[ship], approve="ship")
    team = Team([shop], model=model)
    waiting = team.run("ship it")
    shown = {"to": {"city": "Oslo"}, "items": [1, 200], "note": '["a"]'}
    assert waiting.questions[0].arguments == shown
    team.resume(waiting.id, "yes")
    assert model.seen[-1].last == """Oslo 201 '["a"]'"""


@pytest.mark.parametrize("left_out", ["output_text.delta", "phase"])
def test_a_streamed_response_is_as_its_last_event_has_it(ask, monkeypatch, left_out):
    def stream(reply, usual=responses.stream):
        frames = [
            frame
            for frame in usual(reply)
            if left_out != "output_text.delta" or left_out not in frame
        ]
        return [f.replace(f'"{left_out}"', '"x"') if "item.added" in f else f for f in frames]

    monkeypatch.setattr(responses, "stream", stream)
    seen = ask("responses", Raw({"commentary": "Looking.", "content": "It is 7."}), tokens=True)
    assert seen.run.answer == "It is 7." and seen.tokens.endswith("It is 7.")


@pytest.mark.parametrize(
    ("vendor", "turn"),
    [
        ("chat", "<think>Hm.</think>Use KEY."),
        ("responses", Raw({"commentary": "Hm.", "content": "Use KEY."})),
    ],
)
@pytest.mark.parametrize("subgraphs", [True, False])
async def test_a_hosts_stream_has_the_answer_once_with_no_reasoning_or_secret(
    provider, endpoint, vendor, turn, subgraphs
):
    if isinstance(turn, str):
        turn = Raw({"content": turn})
    turn = Raw({key: text.replace("KEY", provider.key) for key, text in turn.message.items()})
    provider.script = {"billing": [call("refund", order=7), turn]}
    graph = wired(model=endpoint(vendor)).graph
    parts = graph.astream({"messages": "invoice"}, stream_mode="messages", subgraphs=subgraphs)
    messages = [(part[1] if subgraphs else part)[0] async for part in parts]
    results = [messages.pop(n).text for n, each in enumerate(messages) if each.type == "tool"]
    assert results == ["order 7 refunded"] * subgraphs
    assert re.fullmatch(r"Use \[redacted:\w+\]\.", "".join(message.text for message in messages))
    calls = [made["args"] for message in messages for made in message.tool_calls]
    assert calls == [{"order": 7}] * subgraphs


async def test_a_host_that_reads_whole_messages_gets_the_answer_once(provider):
    provider.script = {"billing": ["<think>Hm.</think>It is 7."]}
    run = await wired().graph.astream_events({"messages": "invoice"}, version="v3")
    parts = [event["params"]["data"][0] async for event in run if event["method"] == "messages"]
    assert [part.text for part in parts] == ["It is 7."]

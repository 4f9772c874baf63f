"""However a reply is cut into a stream, it gives the text and the calls of the whole reply."""

import json
import random
from itertools import pairwise, zip_longest

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, SystemMessage
from provider import Raw, raw_call
from vendors import VENDORS

from retinue.core.situation import Situation
from retinue.models.connection import Connection
from retinue.models.prompt import Prompt
from retinue.models.replies import read_reply
from retinue.models.streams import StreamedReply

NAMES = ["get", "get_stock", "get_stock_level", "refund"]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": name,
            "parameters": {"type": "object", "properties": {"a": {"type": "string"}}},
        },
    }
    for name in NAMES
]
PROMPT = Prompt(
    [SystemMessage("You are a, an agent."), HumanMessage("Go")],
    Situation("a", "An agent", "", "Go"),
    TOOLS,
)
WRITTEN = '{"name": "refund", "arguments": {"a": "written"}}'
PARTS = [
    *("It is 7.", "a < b", "é 漢 🙂", " ", "\n", "\n\n", "`", "```", "<", "<thi", "{", "[1]"),
    *("<think>", "</think>", "<think>Hm.</think>", "<thinking>", "</thinking>", WRITTEN),
    *("<tool_call>", "</tool_call>", f"<tool_call>{WRITTEN}</tool_call>"),
]
VALUES = ["", "}", '{"a": 1}', '}{"', "é🙂", "a\\", 7, None, {}, {"a": {}}, [{}, {}], {"a": "x"}]
TWO_OBJECTS = '{"a": 1}{"a": 2}'
NO_OBJECTS = ["", "[7]", TWO_OBJECTS, '{"a": 1', "{'a': 1}", "7"]


def cut(text, dice):
    places = dice.sample(range(1, len(text)), dice.randrange(min(len(text), 12))) if text else []
    return [text[a:b] for a, b in pairwise([0, *sorted(places), len(text)]) if a < b]


def some_reply(dice, *, only_objects):
    def arguments():
        if not only_objects and dice.random() < 0.2:
            return dice.choice(NO_OBJECTS)
        return json.dumps({key: dice.choice(VALUES) for key in "ab"[: dice.randrange(3)]})

    calls = [raw_call(dice.choice(NAMES), arguments(), f"c{n}") for n in range(dice.randrange(4))]
    return "".join(dice.choices(PARTS, k=dice.randrange(6))), calls


def as_a_server_might(calls, dice):
    """The calls in pieces, with the habits of some server."""
    habits = {
        h for h in ("index 0", "no index", "ids", "names", "split", "again") if dice.random() < 0.25
    }
    streams = []
    for place, call in enumerate(calls):
        id, (name, arguments) = call["id"], call["function"].values()
        index = None if "no index" in habits else 0 if "index 0" in habits else place
        rest = {"index": index, "id": id if "ids" in habits else None, "name": None, "args": None}
        names = cut(name, dice) if "split" in habits else [name]
        pieces = [rest | {"name": part} for part in names]
        pieces[0]["id"] = id
        # A name between two whole objects makes them two calls, which is a fair reading too.
        if "names" in habits and "split" not in habits and arguments != TWO_OBJECTS:
            rest["name"] = name
        pieces += [rest | {"args": part} for part in cut(arguments, dice)]
        if "again" in habits and arguments not in NO_OBJECTS:
            pieces.append({"index": index, "id": id, "name": name, "args": arguments})
        streams.append(pieces)
    if habits & {"index 0", "no index"} or dice.random() < 0.5:
        return [piece for pieces in streams for piece in pieces]
    return [piece for together in zip_longest(*streams) for piece in together if piece]


def gist(reply):
    return reply.text, [(call.name, call.arguments, call.problem) for call in reply.calls]


def assert_tokens_add_up(tokens, reply, text):
    shown = "".join(tokens)
    # Only a lone closing tag can reveal that what was shown was reasoning.
    assert shown.endswith(reply.text) if "</think>" in text else shown.strip() == reply.text.strip()


@pytest.mark.parametrize("seed", range(4))
def test_any_pieces_from_any_server(seed):
    dice = random.Random(seed)
    for _ in range(500):
        text, calls = some_reply(dice, only_objects=False)
        whole = AIMessage(text)
        whole.additional_kwargs["tool_calls"] = calls
        stream = StreamedReply(NAMES, (tokens := []).append)
        pieces = as_a_server_might(calls, dice)
        for part in ["", *cut(text, dice)]:
            stream.add(AIMessageChunk(part))
        for piece in pieces:
            stream.add(AIMessageChunk("", tool_call_chunks=[piece]))
        reply = read_reply(stream.whole(), PROMPT, ())
        stream.release(reply.text)
        assert gist(reply) == gist(read_reply(whole, PROMPT, ())), (text, pieces)
        assert_tokens_add_up(tokens, reply, text)


@pytest.mark.parametrize("vendor", VENDORS)
async def test_any_pieces_through_a_providers_package(provider, endpoint, vendor):
    dice, connection = random.Random(vendor), Connection(endpoint(vendor))
    provider.split = lambda text: cut(text, dice)
    for _ in range(12):
        text, calls = some_reply(dice, only_objects=vendor not in ("chat", "responses", "deepseek"))
        text = text.rstrip("\n")  # as langchain-google-genai does, but only to a whole reply
        provider.script = {"a": [Raw({"content": text, "tool_calls": calls})] * 2}
        whole = await connection.complete(PROMPT, None, ())
        reply = await connection.complete(PROMPT, (tokens := []).append, ())
        assert gist(reply) == gist(whole), (text, calls)
        assert_tokens_add_up(tokens, reply, text)

"""An agent's prompt starts as its last one did, so that a provider's cache pays.

`pytest tests/engine/test_prompt_caching.py -s` prints the figures.
"""

import json
from itertools import pairwise
from os.path import commonprefix

import pytest
from vendors import OPENAI, VENDORS
from wires.common import CACHE_POINT, without_cache_marks

from retinue import Agent, Team
from retinue.testing import call

IN_THE_CACHES_ORDER = "tools toolConfig system systemInstruction messages input contents".split()


def prompt_bytes(request):
    """A provider reads the tools first, wherever they are in the JSON, and caches no marks."""
    parts = [request.body[key] for key in IN_THE_CACHES_ORDER if key in request.body]
    return json.dumps(without_cache_marks(parts)).encode()


def repeated(prompts):
    """The bytes after the first prompt that repeat the start of the one before, and all of them."""
    same = sum(len(commonprefix(pair)) for pair in pairwise(prompts))  # noqa: RUF071
    return same, sum(map(len, prompts[1:]))


def ten_turns(provider, model, result_size):
    def read(page: int) -> str:
        """Read a page of the manual."""
        return (f"page {page} " * result_size)[:result_size]

    provider.script = {"a": [*(call("read", page=n) for n in range(9)), "Read."]}
    team = Team([Agent("a", "Reads", tools=[read], keywords="go")], model=model)
    assert (team.run("go").answer, len(provider.requests)) == ("Read.", 10)
    same, sent = repeated([prompt_bytes(request) for request in provider.requests])
    raw_same, raw = repeated([json.dumps(request.body).encode() for request in provider.requests])
    print(
        f"\n{model.model}, results of {result_size:,}: {same / sent:.1%} repeat, "
        f"{sent - same:,} bytes are new ({raw_same / raw:.1%} in the JSON's own order)"
    )
    return same / sent, raw_same / raw, sent - same


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize("result_size", [200, 2000])
def test_four_fifths_of_a_tool_loops_bytes_repeat(provider, endpoint, vendor, result_size):
    share, raw_share, _ = ten_turns(provider, endpoint(vendor, window=128_000), result_size)
    assert share >= 0.8
    assert raw_share >= 0.8 or vendor not in OPENAI  # other SDKs choose the order of their keys


@pytest.mark.parametrize("vendor", VENDORS)
def test_shrinking_old_results_adds_few_new_bytes(provider, endpoint, vendor):
    *_, new = ten_turns(provider, endpoint(vendor, window=128_000), 20_000)
    assert len(provider.requests[-1].messages[3]["content"]) < 2000
    assert new < 1.1 * 9 * 20_000  # the nine results are new in any case


def test_claudes_prompts_are_marked_after_the_instructions_and_at_the_end(ask, provider):
    ask("anthropic", call("refund", order=7), "Ok.")
    body, mark = provider.requests[1].body, {"type": "ephemeral"}
    assert body["system"][-1]["cache_control"] == mark
    assert mark in (
        body.get("cache_control"),
        body["messages"][-1]["content"][-1].get("cache_control"),
    )


def test_on_bedrock_too(ask, provider):
    ask("bedrock", call("refund", order=7), "Ok.")
    body = provider.requests[1].body
    assert body["system"][-1] == body["messages"][-1]["content"][-1] == CACHE_POINT


@pytest.mark.parametrize(("name", "marked"), [("anthropic/claude-x", [0, 3]), ("qwen3", [])])
def test_through_a_gateway_only_claudes_are(ask, provider, endpoint, name, marked):
    ask(endpoint("chat", model=f"openai:{name}"), call("refund", order=7), "Ok.")
    messages = provider.requests[1].body["messages"]
    assert [n for n, each in enumerate(messages) if "cache_control" in str(each)] == marked

"""A model call ends: at a size, at a timeout, at a deadline, and when it is cancelled."""

import asyncio
import contextlib
import json

import pytest
from desk import statuses, wired
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_openai import ChatOpenAI
from provider import Endless

from retinue import Plan
from retinue.models import bounds
from retinue.testing import ScriptedModel

STREAMS = 30
PARTS = Plan.parallel(*[("tech", f"Part {n}") for n in range(STREAMS)])
MODELS = {
    "named": lambda: "openai:test-model",
    "another provider": lambda: "azure_openai:test-model",
    "own": lambda: ChatOpenAI(model="test-model"),
    "own and bound": lambda: ChatOpenAI(model="test-model", max_retries=0).bind(seed=1),
}


def event(text):
    return (
        f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': text}}]})}\n\n".encode()
    )


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(bounds, "MAX_REPLY_BYTES", 1_000_000)
    monkeypatch.setattr(bounds, "MAX_REPLY_PIECES", 1_000)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("tokens", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    "reply",
    [
        pytest.param(Endless(event("a" * 100_000)), id="events"),
        pytest.param(Endless(b"a" * 100_000, b"data: "), id="one line"),
        pytest.param(Endless(b"a" * 10_000_000, b"data: ", gzip=True), id="compressed"),
        pytest.param(Endless(b"a" * 100_000, status=503), id="an error"),
    ],
)
def test_a_reply_with_no_end_fails_at_the_limit_and_is_not_asked_for_again(
    provider, monkeypatch, small_limits, model, tokens, reply
):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", provider.url)
    monkeypatch.setenv("OPENAI_API_VERSION", "1")
    provider.script = {"billing": [reply]}
    run = wired(model=MODELS[model]()).run("invoice", on_event=id, tokens=tokens)
    assert (run.status, len(provider.requests)) == ("failed", 1)
    assert "its reply passed the limit of 1 MB" in run.reason


def test_the_limit_is_named_however_an_sdk_wraps_it():
    def wrapped(_):
        outer, inner = ConnectionError("Connection error."), ConnectionError("Connection error.")
        outer.__cause__, inner.__cause__ = inner, bounds.ReplyTooLarge("its reply passed the limit")
        raise outer

    assert "passed the limit" in wired(model=ScriptedModel([wrapped])).run("invoice").reason


def test_tiny_pieces_are_limited_when_a_model_streams_by_itself(provider, small_limits):
    provider.script = {"billing": [Endless(event("a") * 100)]}
    run = wired(model=ChatOpenAI(model="test-model", streaming=True), timeout=20).run("invoice")
    assert "limit of 1,000 pieces" in run.reason


async def test_a_users_own_calls_are_not_limited(provider, small_limits):
    provider.script = lambda _: "a" * 2_000_000
    model = ChatOpenAI(model="test-model")
    assert (await wired(model=model).arun("invoice")).status == "failed"
    assert len((await model.ainvoke("Hello")).text) == 2_000_000


class Babbler(ScriptedModel):
    """Its specialists never finish. `wait` is what they await between two pieces."""

    wait: object = None
    piece: str = "a"
    at_work: int = 0

    async def _astream(self, messages, *arguments, **options):
        if not messages[0].text.startswith(("You are tech", "You are billing")):
            async for chunk in super()._astream(messages, *arguments, **options):
                yield chunk
            return
        self.at_work += 1
        try:
            while True:
                if self.wait:
                    await self.wait()
                yield ChatGenerationChunk(message=AIMessageChunk(content=self.piece))
        finally:
            self.at_work -= 1

    async def _agenerate(self, messages, *arguments, **options):
        if messages[0].text.startswith("You are tech"):
            async with contextlib.aclosing(self._astream(messages)) as stream:
                async for _ in stream:
                    pass
        return await super()._agenerate(messages, *arguments, **options)


@pytest.mark.parametrize(("piece", "limit"), [("a", "1,000 pieces"), ("a" * 9_000, "1 MB")])
def test_the_stream_of_any_class_is_limited(small_limits, piece, limit):
    model = Babbler([])
    model.piece = piece
    run = wired(model=model, timeout=20).run("invoice", on_event=id, tokens=True)
    assert f"limit of {limit}" in run.reason


async def ready_at_once():
    """As `ChatOpenAI` waits for a piece that has already arrived."""
    await asyncio.wait_for(_nothing(), 60)


async def _nothing():
    pass


async def deaf_once():
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.Event().wait()
    await asyncio.Event().wait()


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("wait", "tokens"), [(ready_at_once, True), (deaf_once, True), (deaf_once, False)]
)
@pytest.mark.parametrize("by", ["timeout", "deadline", "cancel"])
async def test_every_call_stops_though_its_class_swallows_the_cancellation(
    by, wait, tokens, time_up
):
    model = Babbler([])
    model.wait = wait
    limit = {"timeout": {"timeout": 1}, "deadline": {"limits": {"deadline": 600}}, "cancel": {}}[by]
    team = wired(model=model, max_agents=STREAMS, **limit)
    running = asyncio.create_task(team.arun("Go", plan=PARTS, id="r", on_event=id, tokens=tokens))
    while by != "timeout" and model.at_work < STREAMS:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    if by == "deadline":
        time_up()
    if by == "cancel":
        await team.acancel("r")
    ended = statuses(await running)
    assert len(ended) == STREAMS and set(ended.values()) <= {"stopped", "cancelled"}
    while model.at_work:  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@pytest.mark.timeout(60)
@pytest.mark.parametrize("by_itself", [False, True])
def test_fast_streams_from_a_server_all_stop_at_their_timeout(provider, by_itself):
    model = ChatOpenAI(model="test-model", streaming=True) if by_itself else "openai:test-model"
    provider.script = {"tech": [Endless(event("a") * 100)] * STREAMS}
    run = wired(model=model, max_agents=STREAMS, timeout=2).run(
        "Go", plan=PARTS, on_event=id, tokens=not by_itself
    )
    assert list(statuses(run).values()) == ["stopped"] * STREAMS


async def test_a_timeout_of_the_models_own_does_not_end_the_call():
    async def after_a_timeout(_):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        await asyncio.sleep(0.3)
        return "Ok."

    assert (await wired(model=ScriptedModel([after_a_timeout])).arun("invoice")).answer == "Ok."

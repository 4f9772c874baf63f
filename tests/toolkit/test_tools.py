"""Functions and LangChain tools as an agent's tools."""

import asyncio
import functools
import threading
from typing import Annotated, Literal

import pytest
from desk import desk, refund
from langchain_core.tools import ToolException, tool
from pydantic import BaseModel

from retinue import Agent, ConfigError, Team
from retinue.testing import ScriptedModel, call


def results(tools, turn):
    team, model = desk({"billing": [turn, "Done."]}, billing={"tools": tools})
    assert team.run("invoice").status == "done"
    return [message.text for message in model.seen[1].messages if message.type == "tool"], model


class Address(BaseModel):
    title: str


def test_a_functions_signature_is_its_schema_and_validates_its_arguments():
    def ship(to: Address, schema: Annotated[int, "boxes"], speed: Literal["slow", "fast"] = "slow"):
        """Ship it."""
        return {"to": to.title, "boxes": schema + 1, "speed": speed}

    turn = [call("ship", to={"title": "Dr É"}, schema="2"), call("ship", schema="x", extra=1)]
    (shipped, refused), model = results([ship], turn)
    assert shipped == '{"to": "Dr É", "boxes": 3, "speed": "slow"}'
    assert all(part in refused for part in ("to is missing", "valid integer", "extra"))
    schema = model.seen[0].tools["ship"]
    assert schema["properties"]["schema"] == {"description": "boxes", "type": "integer"}
    assert schema["$defs"]["Address"]["properties"] == {"title": {"type": "string"}}


def test_async_partial_and_langchain_tools_all_work():
    async def fetch(x):
        return x

    @tool
    def double(n: int) -> int:
        """Double."""
        return 2 * n

    @tool
    async def halve(n: int) -> float:
        """Halve."""
        return n / 2

    turn = [call("fetch", x=None), call("refund"), call("double", n=2), call("halve", n=3)]
    found, _ = results([fetch, functools.partial(refund, order=5), double, halve], turn)
    assert found == ["null", "order 5 refunded", "4", "1.5"]


@pytest.mark.parametrize(
    "error",
    [
        KeyError("gone"),
        ToolException("gone"),
        SystemExit("gone"),
        TimeoutError("gone"),
        StopIteration("gone"),
    ],
)
def test_a_tools_exception_goes_back_to_its_model(error):
    def broken():
        raise error

    (told,), model = results([broken], call("broken"))
    assert "gone" in told and model.seen[1].messages[-1].status == "error"


def test_an_agent_runs_only_its_own_tools():
    team, model = desk({"tech": [call("refund", order=1), "Could not."]})
    run = team.run("crash")
    assert "no tool named 'refund'" in model.seen[1].last
    assert "tool_started" not in [event.type for event in team.events(run.id)]


def test_blocking_tools_run_side_by_side():
    everyone = threading.Barrier(40, timeout=20)

    def meet(n: int) -> int:
        everyone.wait()
        return n

    assert results([meet], [call("meet", n=n) for n in range(40)])[0] == [str(n) for n in range(40)]


@pytest.mark.parametrize("blocking", [True, False])
def test_a_tool_can_run_another_team(blocking):
    inner, _ = desk({"tech": [call("ask_user", question="Hm?")]})

    def consult_blocking() -> str:
        return inner.run("crash").status

    async def consult_async() -> str:
        return inner.run("crash").status

    chosen = consult_blocking if blocking else consult_async
    assert results([chosen], call(chosen.__name__))[0] == ["needs_input"]


def handoff():
    pass


@pytest.mark.parametrize(
    ("wiring", "told"),
    [
        ({"tools": ["sqll"]}, "Did you mean sql"),
        ({"tools": [lambda: 1]}, "<lambda>"),
        ({"tools": [handoff]}, "Retinue's own"),
        ({"tools": [3]}, "a tool is a function"),
        ({"tools": [refund, functools.partial(refund)]}, "two tools are named"),
        ({"tools": [refund], "approve": ["refnud"]}, "Did you mean refund"),
        ({"tools": [refund], "approve": {"refund": "amount > 1"}}, "Valid: order"),
        ({"tools": [refund], "approve": {"refund": "order > 1,000"}}, "plain number"),
        ({"delegates_to": ["teck"]}, "Did you mean tech"),
        ({"hands_off_to": ["legal"]}, "no agent is named 'legal'"),
        ({"model": "gpt-5"}, "provider:NAME"),
        ({"patterns": ["("]}, "pattern"),
        ({"keyword": ["x"]}, "Did you mean keywords"),
        ({"pool": "Tech"}, "clashes"),
    ],
)
def test_bad_wiring_fails_when_the_team_is_built(wiring, told):
    with pytest.raises(ConfigError, match=told):
        Team([Agent("billing", "x", **wiring), Agent("tech", "y")], model=ScriptedModel([]))


@pytest.mark.parametrize(
    "names", [["Customer Care", "customer_care"], ["supervisor"], ["a:b"], [" "], []]
)
def test_clashing_or_unusable_names_are_refused(names):
    with pytest.raises(ConfigError):
        Team([Agent(name, "x") for name in names], model=ScriptedModel([]))


def test_a_tool_whose_own_work_is_cancelled_is_a_tool_error():
    async def impatient():
        child = asyncio.ensure_future(asyncio.Event().wait())
        child.cancel()
        await child

    assert "cancelled" in results([impatient], call("impatient"))[0][0]

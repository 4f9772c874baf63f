"""What a tool returns reaches the model whole, and does to the run what it says."""

import io
import json
import operator
import sqlite3
from collections import deque, namedtuple
from contextlib import closing
from types import SimpleNamespace
from typing import Annotated, TypedDict

import numpy as np
import pandas as pd
import pydantic
import pytest
from desk import desk, seen_by
from documents import PICTURE
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, ToolException, tool
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, Overwrite
from test_tools import results
from ways import in_every_way

from retinue.testing import call

SHOWN = f"[Image 1: image/png, {len(PICTURE)} bytes]"


class Desk(TypedDict, total=False):
    tier: int
    notes: Annotated[list[str], operator.add]


def rows(query):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute(query).fetchall()


def written():
    (buffer := io.StringIO()).write("report")
    return buffer


@pydantic.dataclasses.dataclass
class Login:
    name: str
    password: str = pydantic.Field(exclude=True)


def handling_errors(function):
    return tool(function).model_copy(update={"handle_tool_error": True})


def giving(value):
    def give():
        """Give."""
        return value() if callable(value) else value

    return give


@pytest.mark.parametrize("wrap", [lambda f: f, tool, handling_errors])
@pytest.mark.parametrize(
    ("value", "text"),
    [
        (["12", "34", "56"], '["12", "34", "56"]'),
        ([], "[]"),
        (np.arange(2000), json.dumps(list(range(2000)))),
        (pd.DataFrame({"n": range(100)}), "n\n" + "".join(f"{n}\n" for n in range(100))),
        (pd.DataFrame({"n": [1]}, index=["a"]), ",n\na,1\n"),
        ({"table": pd.DataFrame({"n": [np.int64(1)]})}, '{"table": [{"n": 1}]}'),
        (pd.Series({"a": 1.5}), '{"a": 1.5}'),
        (np.array(["2026-01-02"], dtype="datetime64[D]"), '["2026-01-02"]'),
        (lambda: rows("SELECT 1 AS a, 'é' AS b"), '[{"a": 1, "b": "é"}]'),
        (lambda: rows("SELECT 1 AS id, 2 AS id"), '[[["id", 1], ["id", 2]]]'),
        (namedtuple("Point", "x y")(1, 2), '{"x": 1, "y": 2}'),
        ("café".encode(), "café"),
        ({"body": "café".encode()}, '{"body": "café"}'),
        (b"\xff\xfe", "[2 bytes that are not UTF-8 text, in base 64] //4="),
        (lambda: (n for n in range(3)), "[0, 1, 2]"),
        ([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], "a\nb"),
        ([{"type": "file", "url": "a", "size": 1}], '[{"type": "file", "url": "a", "size": 1}]'),
        (object(), "[An object of the class object, which has no form as text]"),
        (pd.DataFrame({"n": [1]}, index=range(2024, 2025)), ",n\n2024,1\n"),
        (pd.DataFrame({"v": [np.arange(2000)]}), f'v\n"{json.dumps(list(range(2000)))}"\n'),
        ({"day": pd.NaT}, '{"day": null}'),
        (np.array([(1, 2.5)], dtype=[("id", "i4"), ("p", "f4")]), '[{"id": 1, "p": 2.5}]'),
        (deque([SimpleNamespace(a=b"x")]), '[{"a": "x"}]'),
        ({1: "a", "1": "b"}, '[["1", "a"], ["1", "b"]]'),
        (written, "report"),
        (Login("ana", "tea"), '{"name": "ana"}'),
        ({"type": "text", "id": "m1", "text": "a"}, '{"type": "text", "id": "m1", "text": "a"}'),
        (["See", PICTURE], f"See\n{SHOWN}"),
        ({"shot": io.BytesIO(PICTURE)}, f'{{"shot": "{SHOWN}"}}'),
    ],
    ids=range(29),
)
def test_a_result_is_shown_whole(wrap, value, text):
    assert results([wrap(giving(value))], call("give"))[0] == [text]


def test_a_document_keeps_its_metadata():
    (text,), _ = results([giving([Document("Tea", metadata={"page": 2})])], call("give"))
    assert "Tea" in text and '"page": 2' in text


@pytest.mark.parametrize("wrap", [lambda f: f, tool], ids=["function", "langchain"])
def test_an_async_generator_gives_what_it_yields(wrap):
    async def count():
        """Count."""
        yield "one"
        yield {"two": 2}

    assert results([wrap(count)], call("count"))[0] == ['["one", {"two": 2}]']


def test_an_error_that_a_langchain_tool_handles_is_still_an_error():
    @tool(return_direct=True)
    def broken():
        """Break."""
        raise ToolException("No stock.")

    broken.handle_tool_error = True
    (told,), model = results([broken], call("broken"))
    assert told == "Error: No stock." and model.seen[1].messages[-1].status == "error"


@tool
def escalate(id: Annotated[str, InjectedToolCallId], state: Annotated[dict, InjectedState]):
    """Escalate."""
    messages = [*state["messages"], ToolMessage("Ticket 7.", tool_call_id=id)]
    update = {"messages": messages, "tier": 2, "notes": ["escalated"]}
    return Command(update=update, goto="tech", graph=Command.PARENT)


@in_every_way()
def test_a_command_writes_shared_keys_and_hands_off(way):
    script = {"billing": [call("escalate")], "tech": [lambda seen: seen.text]}
    grants = {"tier": {"read": "tech"}, "notes": {"read": "tech"}}
    team, _ = desk(script, billing={"tools": [escalate]}, state=Desk, context=grants)
    answer = way(team).run("invoice").answer
    assert all(part in answer for part in ("tier: 2", '["escalated"]', "escalate(): Ticket 7."))


@in_every_way()
def test_return_direct_ends_the_task_with_the_result(way):
    receipt = tool(giving("Receipt 7."), return_direct=True)
    team, model = desk({"billing": [call("give")]}, billing={"tools": [receipt]})
    assert (way(team).run("invoice").answer, len(model.seen)) == ("Receipt 7.", 1)


@pytest.mark.parametrize(
    ("command", "told"),
    [
        (Command(update={"teir": 2, "notes": ["x"]}), "Did you mean tier"),
        (Command(update={"tier": "gold", "notes": ["x"]}), "does not suit"),
        (Command(update={"tier": object()}), "cannot be stored"),
        (Command(goto="teck"), "handoff was not made: no agent is named 'teck'"),
    ],
)
def test_a_command_that_cannot_be_obeyed_changes_nothing_and_says_so(command, told):
    script = {"billing": [call("give"), lambda seen: seen.last]}
    run = desk(script, billing={"tools": [giving(command)]}, state=Desk)[0].run("invoice")
    assert told in run.answer and "The tool ran" in run.answer and run.context == {"notes": []}


def test_parallel_writes_are_reduced_and_without_a_reducer_none_is_lost_unnoticed():
    async def note(n: int):
        return [Command(update={"notes": [str(n)]})]

    async def rank(n: int):
        return Command(update={"tier": n})

    turn = [call(name, n=n) for name in ("note", "rank") for n in (1, 2)]
    team, model = desk({"billing": [turn, "Ok."]}, billing={"tools": [note, rank]}, state=Desk)
    assert sorted(team.run("invoice").context["notes"]) == ["1", "2"]
    assert model.seen[1].text.count("wrote tier meanwhile") == 1


def test_an_overwrite_replaces_what_a_reducer_has_gathered():
    clear = giving(Command(update={"notes": Overwrite(["new"])}))
    team, _ = desk({"billing": [call("give"), "Ok."]}, billing={"tools": [clear]}, state=Desk)
    assert team.run("invoice", context={"notes": ["old"]}).context["notes"] == ["new"]


def test_what_results_did_is_replayed():
    receipt = tool(giving("Receipt 7."), return_direct=True)
    script = {"billing": [call("escalate")], "tech": [call("give")]}
    team, model = desk(script, billing={"tools": [escalate]}, tech={"tools": [receipt]}, state=Desk)
    run = team.run("invoice")
    assert (run.answer, team.replay(run.id), len(seen_by(model, "tech"))) == ("Receipt 7.", None, 1)


@pytest.mark.parametrize("wrap", [lambda f: f, tool], ids=["function", "langchain"])
def test_a_tool_that_exits_ends_only_its_call(wrap):
    async def leave():
        """Leave."""
        raise SystemExit(2)

    assert results([wrap(leave)], call("leave"))[0] == ["Error: RuntimeError: SystemExit(2)"]


def test_after_an_empty_direct_result_the_model_answers():
    assert results([tool(giving(""), return_direct=True)], call("give"))[0] == ["(no output)"]

"""A run that is asked for a type is never done without data."""

from datetime import date
from decimal import Decimal
from typing import Literal, TypedDict

import pytest
from desk import desk
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, field_validator
from ways import in_every_way

from retinue import InputError, Plan
from retinue.core.result_types import as_result_type, load_result_type
from retinue.testing import ask_user, delegate, handoff


class Claim(BaseModel):
    amount: Decimal

    @field_validator("amount", mode="before")
    @classmethod
    def in_dollars(cls, written):
        return Decimal(written.removeprefix("$"))


class Row(TypedDict):
    day: date


CLAIM, CLAIMS = '{"amount": "5"}', '[{"amount": "5"}]'


@in_every_way(but="checkpointer")
def test_whichever_agent_answers_is_typed(way):
    script = {"billing": [handoff("tech")], "tech": ["Five.", CLAIMS]}
    script["supervisor"] = [handoff("tech")]  # a graph with a team in it is asked anew
    running = way(desk(script)[0])
    run = running.run("invoice", result_type=list[Claim])
    assert run.data == [{"amount": "5"}] and run.data_as(list[Claim]) == [Claim(amount="5")]


def test_under_a_host_it_is_configured():
    graph = desk({"billing": [CLAIM]})[0].compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t", "result_type": Claim}}
    last = graph.invoke({"messages": "invoice"}, config)["messages"][-1]
    assert last.response_metadata["data"] == {"amount": "5"}


def test_a_plan_is_typed_whoever_made_it():
    script = {"supervisor": [delegate(("a", "tech", "Go")), CLAIM], "a": ["Five."]}
    assert desk(script)[0].run("Go", result_type=Claim).data == {"amount": "5"}
    team, _ = desk({"tech": ["Five."], "billing": [CLAIM]})
    steps = ("tech", "Find"), ("billing", "Write")
    assert team.run("Go", plan=Plan.sequence(*steps), result_type=Claim).data == {"amount": "5"}
    with pytest.raises(InputError, match="must end in one subtask"):
        team.run("Go", plan=Plan.parallel(*steps), result_type=Claim)


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (int, "0", 0),
        (bool, "false", False),
        (str, "Plain words", "Plain words"),
        (str, 'Set it to: {"a": 1}', 'Set it to: {"a": 1}'),
        (Literal["a", "b"], "b", "b"),
        (date, '"2026-01-02"', date(2026, 1, 2)),
        (list[Row], '[{"day": "2026-01-02"}]', [{"day": date(2026, 1, 2)}]),
        (dict[str, int] | None, 'Here it is: {"a": 1}.', {"a": 1}),
        (tuple[int, ...], "Sure [really]:\n```json\n[1, 2]\n```\nAnything else?", (1, 2)),
    ],
)
def test_any_type_that_pydantic_validates_at_the_first_try(kind, reply, value):
    assert desk({"billing": [reply]})[0].run("invoice", result_type=kind).data_as(kind) == value
    assert load_result_type(as_result_type(kind).reference).schema == as_result_type(kind).schema


@pytest.mark.parametrize(
    "reply",
    [
        '{"amount": "five"}',
        f"I cannot find it. The format would be: {CLAIM}. Give me a number.",
        f"Draft: {CLAIM}\nThat was wrong, so it is {CLAIM.replace('5', '6')}",
        f"Either:\n{CLAIM}\nor:\n{CLAIM.replace('5', '6')}",
        f'{{"a":\n{CLAIM}\n',
    ],
)
def test_what_is_wrong_or_unsure_goes_back_and_at_worst_fails_the_task(reply):
    team, model = desk({"billing": [reply] * 3 + [CLAIM]})
    run = team.run("invoice", result_type=Claim)
    assert (run.status, run.data, len(model.seen)) == ("failed", None, 3)
    with pytest.raises(InputError, match="no typed answer"):
        run.data_as(Claim)
    assert team.resume(run.id).data == {"amount": "5"}


def test_after_a_restart_the_type_is_imported_or_asked_for(tmp_path):
    class Local(Claim):
        pass

    def team(*turns):
        return desk({"billing": list(turns)}, store=tmp_path)[0]

    run = team(ask_user("Which?")).run("invoice", result_type=list[Claim])
    assert team(CLAIMS).resume(run.id, "That").data == [{"amount": "5"}]
    run = team(ask_user("Which?")).run("invoice", result_type=Local)
    with pytest.raises(InputError, match="result_type="):
        team().resume(run.id, "That")
    assert team(CLAIM).resume(run.id, "That", result_type=Local).data == {"amount": "5"}


def test_an_agent_can_have_any_type():
    assert desk({"billing": [CLAIMS]}, billing={"result_type": list[Claim]})[0].run("invoice").data


@pytest.mark.parametrize("kind", ["Claim", open, {"type": "thing"}, {"patternProperties": {}}])
def test_what_is_no_type_is_refused_before_a_run_begins(kind):
    team, _ = desk({})
    with pytest.raises(InputError):
        team.run("invoice", result_type=kind)
    assert team.runs() == []


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "pattern": "^(a|aa)+$"},
        {"$ref": "http://127.0.0.1:1/schema"},
        {
            "$ref": "#/$defs/0",
            "$defs": {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
            | {"40": {"type": "null"}},
        },
    ],
)
def test_a_clients_schema_can_neither_stall_the_run_nor_fetch(schema):
    team, _ = desk({"billing": lambda _: f'"{"a" * 80}b"'})
    assert team.run("invoice", result_type=schema).status == "failed"


def test_the_command_line_takes_one(retinue, provider, tmp_path):
    (tmp_path / "shapes.py").write_text("Numbers = list[int]")
    (tmp_path / "team.yaml").write_text("agents: [{name: a, description: A, keywords: count}]")
    provider.script = {"a": ["[1, 2]"]}
    assert retinue("run", "count", "--result-type", "shapes:Numbers", "--json").json["data"] == [
        1,
        2,
    ]


def test_an_answer_that_is_shaped_like_a_call_is_not_run():
    class Step(TypedDict):
        name: str
        arguments: dict

    team, _ = desk({"billing": ['{"name": "refund", "arguments": {"order": 1}}']})
    assert team.run("invoice", result_type=Step).data["name"] == "refund"

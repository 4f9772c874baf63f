"""Approval rules, and the gate that every call passes."""

import enum
import inspect
import math
import random
import uuid
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import pytest
from desk import desk
from langchain.agents import create_agent
from langchain_core.tools import InjectedToolCallId, StructuredTool, tool
from pydantic import AfterValidator, BaseModel, Field, HttpUrl, SecretStr, field_validator
from ways import nested

from retinue import Agent, Caller, ConfigError, InputError
from retinue.testing import ScriptedModel, call, handoff


class Env(enum.Enum):
    prod = enum.auto()
    test = enum.auto()


class Region(enum.StrEnum):
    EUROPE = "eu"
    AMERICA = "us"


class Address(BaseModel):
    city: str


def echo(seen):
    return seen.last


def guarded(approve, *turns, tech=(), **billing):
    """A team with the tool `pay`, and the arguments of each call that ran."""
    ran = []

    def pay(
        amount: float | None = 1,
        currency: str = "USD",
        env: Env = Env.test,
        region: Region = Region.AMERICA,
        to: list[str] = ("a@corp.example",),
        force: bool = False,
        address: Address | None = None,
    ) -> str:
        ran.append({"amount": amount, "currency": currency, "force": force})
        return "paid"

    script = {"billing": list(turns), "tech": list(tech)}
    billing = {"tools": [pay], "approve": approve, **billing}
    return desk(script, billing=billing, tech={"tools": [pay]})[0], ran


@pytest.mark.parametrize(
    ("rule", "arguments", "asked"),
    [
        ("currency == EUR and amount > 1000", {"currency": "EUR", "amount": 5000}, True),
        ("currency == EUR AND amount > 1000", {"currency": " eur", "amount": "5e3"}, True),
        ("currency == EUR and amount > 1000", {"currency": "EUR", "amount": 5}, False),
        ("currency == EUR or amount > 1000", {"amount": 5000}, True),
        ("currency == EUR or amount > 1000", {"amount": 5}, False),
        ("force == true or currency == EUR and amount > 9", {"force": "yes"}, True),
        ("currency == 'pounds and pence'", {"currency": "Pounds and pence"}, True),
        ("currency == “EUR”", {"currency": "E\u200bUR"}, True),
        ("env == prod", {"env": 1}, True),
        ("env == prod", {}, False),
        ("region == eu", {"region": "eu"}, True),
        ("region == Europe", {"region": "eu"}, True),
        ("to == all@corp.example", {"to": ["a@corp.example", "ALL@corp.example"]}, True),
        ("to == all@corp.example", {}, False),
        ("to != a@corp.example", {"to": ["a@corp.example", "b@else.example"]}, True),
        ("amount > 1000", {"amount": None}, True),
        ("amount > 1000", {"amount": "nan"}, True),
        ("amount <= 1", {}, True),
        (["amount > 1000", "currency == EUR"], {"amount": 5000}, True),
        (lambda arguments: arguments["no such key"], {}, True),
    ],
)
def test_a_rule_asks_if_it_matches_or_cannot_be_evaluated(rule, arguments, asked):
    team, ran = guarded({"pay": rule}, call("pay", **arguments), "Ok.")
    assert (team.run("invoice").status, len(ran)) == (("needs_input", 0) if asked else ("done", 1))


async def asynchronous(arguments):
    return False


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("currency == EUR, GBP", "quote a text"),
        ("currency == EUR or GBP", "cannot read the rule"),
        ("currency == EUR && amount > 5", "cannot read the rule"),
        ("currency == EUR amount > 5", "cannot read the rule"),
        ("currency == EUR and", "cannot read the rule"),
        ("currency = EUR", "cannot read the rule"),
        ("to == *@corp.example", "cannot read the rule"),
        ("currency == EUR or amuont > 5", "Did you mean amount"),
        ("currency > 5", "currency is text"),
        ("amount == lots", "amount is a number"),
        ("amount > $5", "plain number"),
        ("force == maybe", "true or false"),
        ("env == production", "Valid: 1, 2, prod, test"),
        ("address == Paris", "is an object"),
        (asynchronous, "is async"),
        (lambda: True, "takes a dict"),
        (False, "cannot read the rule"),
        ([], "cannot read the rule"),
    ],
)
def test_a_rule_that_could_never_hold_is_refused_when_the_team_is_built(rule, message):
    with pytest.raises(ConfigError, match=message):
        guarded({"pay": rule})


@pytest.mark.parametrize("arguments", [{"amount": 5000}, {"currency": "EUR"}])
def test_either_of_two_rules_for_one_tool_asks(arguments):
    rules = [{"pay": "amount > 1000"}, {"pay": "currency == EUR"}]
    assert guarded(rules, call("pay", **arguments))[0].run("invoice").status == "needs_input"


def test_a_rule_sees_what_a_langchain_tools_own_validator_makes():
    class Payment(BaseModel):
        cents: int
        call_id: Annotated[str, InjectedToolCallId]

        @field_validator("cents")
        @classmethod
        def unsigned(cls, cents):
            return abs(cents)

    pay = StructuredTool.from_function(
        lambda cents, call_id: cents, name="pay", description="Pay", args_schema=Payment
    )
    team, _ = guarded({"pay": "cents > 100"}, call("pay", cents=-500), echo, tools=[pay])
    run = team.run("invoice")
    assert run.questions[0].arguments == {"cents": 500}
    assert team.resume(run.id, "yes").answer == "500"


@pytest.mark.parametrize(
    ("approve", "turn"),
    [
        ({"write_file": "path == keep/a.md"}, call("write_file", path="./keep//a.md", content="x")),
        ({"handoff": "agent == tech"}, handoff("'T-e-c-h'")),
    ],
)
def test_another_spelling_of_a_path_or_an_agent_gets_past_no_rule(approve, turn):
    assert guarded(approve, turn, tools="write_file")[0].run("invoice").status == "needs_input"


def test_what_runs_is_what_was_shown_whatever_the_defaults_and_validators_do():
    def pay(
        cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)],
        key: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)],
        cap: float = math.inf,
    ) -> str:
        return f"{cents} {key} {cap}"

    team, _ = guarded("pay", call("pay", cents=5, cap="Infinity"), echo, tools=[pay])
    run = team.run("invoice")
    shown = run.questions[0].arguments
    assert (shown["cents"], shown["cap"]) == (5, "Infinity")
    assert team.resume(run.id, "yes").answer == f"500 {shown['key']} inf"


def test_a_number_that_json_lacks_is_refused_before_anyone_is_asked():
    team, ran = guarded("pay", call("pay", amount=math.inf), echo)
    assert "no JSON number" in team.run("invoice").answer and ran == []


@pytest.mark.parametrize("edit", [{"amount": math.inf}, {"amount": "lots"}, {"amuont": 1}])
def test_an_edit_that_the_tool_cannot_take_leaves_the_question_open(edit):
    team, ran = guarded("pay", call("pay"), "Ok.")
    run = team.run("invoice")
    with pytest.raises(InputError):
        team.resume(run.id, {"decision": "yes", "arguments": edit})
    assert (team.get(run.id).questions, ran) == (run.questions, [])


def test_the_journal_and_the_trace_name_who_answered():
    team, _ = guarded("pay", call("pay"), "Ok.")
    run = team.resume(team.run("invoice").id, "yes", by="maria")
    assert [e.by for e in team.events(run.id) if e.type == "question_answered"] == ["maria"]
    assert "maria approves" in str(team.trace(run.id))


def taking(hint, value):
    def act(given: hint) -> str:
        return "ran"

    return lambda rule: desk(
        {"billing": [call("act", given=value), echo]},
        billing={"tools": [act], "approve": {"act": f"given == '{rule}'"}},
    )[0]


@pytest.mark.parametrize(
    ("hint", "rule", "same", "other"),
    [
        (HttpUrl, "https://bank.example", "HTTPS://bank.example:443", "https://shop.example"),
        (datetime, "2027-01-01T00:00:00Z", "2027-01-01T01:00+01:00", "2027-01-02T00:00:00Z"),
        (datetime, "2027-01-01", "2027-01-01T00:00:00Z", "2027-01-02T00:00:00"),
        (uuid.UUID, "0" * 31 + "a", str(uuid.UUID(int=10)), "0" * 32),
        (Path, "/etc/hosts", "/etc/../etc/hosts", "/etc/motd"),
        (str, "data/prod.db", "./data//prod.db", "data/test.db"),
        (SecretStr, "root", "root", "guest"),
    ],
)
def test_a_rule_holds_for_every_spelling_of_a_value(hint, rule, same, other):
    ended = [taking(hint, value)(rule).run("invoice").status for value in (same, other)]
    assert ended == ["needs_input", "done"]


def test_a_rule_whose_value_is_not_in_the_parameters_format_is_refused():
    with pytest.raises(ConfigError, match="format date"):
        taking(date, "2027-01-01")("tomorrow")


@pytest.mark.parametrize("wrap", [lambda function: function, tool])
def test_an_argument_that_the_tool_would_drop_is_neither_shown_nor_taken_as_an_edit(wrap):
    def pay(amount: int) -> str:
        """Pay."""
        return f"paid {amount}"

    turns = [call("pay", amount=9, dry_run=True), call("pay", amount=9), echo]
    team, model = desk({"billing": turns}, billing={"tools": [wrap(pay)], "approve": "pay"})
    run = team.run("invoice")
    assert "dry_run" in model.seen[1].last and run.questions[0].arguments == {"amount": 9}
    with pytest.raises(InputError, match="amuont"):
        team.resume(run.id, {"decision": "yes", "arguments": {"amuont": 1}})


def test_a_refusal_binds_a_nested_agent_of_the_same_name():
    inner, ran = guarded({"pay": "force == true"}, call("pay", amount=5001), echo)
    outer, _ = guarded(
        {"pay": "amount > 1000"}, call("pay", amount=5000), handoff("inner", "invoice")
    )
    outer.add(Agent("inner", "A team", graph=inner))
    assert (outer.resume(outer.run("invoice").id, "no").status, ran) == ("needs_input", [])


def test_a_refusal_binds_a_langchain_agent():
    def pay(amount: int) -> str:
        """Pay."""
        return "paid"

    outer, _ = guarded("pay", call("pay"), handoff("inner"))
    agent = create_agent(ScriptedModel([call("pay", amount=2), echo]), [pay])
    outer.add(Agent("inner", "An agent", graph=agent))
    run = outer.resume(outer.run("invoice").id, "no")
    assert run.answer == "pay was not called, since the user refused it earlier in the run"


@pytest.mark.parametrize(("amount", "status", "calls"), [(5001, "needs_input", 0), (5, "done", 1)])
def test_after_a_refusal_the_rule_binds_every_agent(amount, status, calls):
    turns = call("pay", amount=5000), handoff("tech")
    team, ran = guarded({"pay": "amount > 1000"}, *turns, tech=[call("pay", amount=amount), "Ok."])
    assert (team.resume(team.run("invoice").id, "no").status, len(ran)) == (status, calls)


def test_a_refusal_binds_a_nested_team_too():
    inner, ran = guarded((), call("pay"), echo)
    outer, _ = guarded("pay", call("pay"), handoff("inner", "invoice"))
    outer.add(Agent("inner", "A team", graph=inner))
    run = outer.resume(outer.run("invoice").id, "no")
    assert (run.answer, ran) == ("The user refused this call earlier in the run.", [])


@pytest.mark.parametrize("wrap", [lambda team: team, nested])
def test_a_file_that_may_not_be_written_is_not_written_by_code_either(wrap):
    write = call("write_file", path="a.md", content="x")
    code = call("exec_python", code="open('a.md', 'w').write('x'); open('b.md', 'w').write('y')")
    team = wrap(guarded("write_file", write, code, echo, tools="write_file, exec_python")[0])
    run = team.resume(team.run("invoice").id, "no")
    assert [file.path for file in run.files] == ["b.md"] and "the user refused" in run.answer


def test_a_person_can_approve_other_content_for_a_file_that_they_refused():
    first, second = (call("write_file", path="a.md", content=text) for text in "xy")
    team, _ = guarded("write_file", first, second, "Ok.", tools="write_file")
    run = team.resume(team.resume(team.run("invoice").id, "no").id, "yes")
    assert team.read_file(run.id, "a.md") == b"y"


def test_an_approval_neither_shows_nor_takes_an_injected_argument():
    def whoami(note: str, caller: Caller | None = None) -> str:
        return caller.user

    team, _ = guarded(
        "whoami", call("whoami", note="a", caller={"user": "bob"}), echo, tools=[whoami]
    )
    run = team.run("invoice", user="alice")
    assert run.questions[0].arguments == {"note": "a"}
    edit = {"decision": "yes", "arguments": {"caller": {"user": "bob"}}}
    assert team.resume(run.id, edit).answer.endswith("alice")


NUMBERS, WORDS = [-1, 0, 5, 1000, 1001, 10**20 + 1], ["eu", "us", "prod", "5"]
KINDS = [
    # An annotation, values to compare with, and what a model may send.
    (int, NUMBERS, [*NUMBERS, "1001", 5.0, "many"]),
    (float, NUMBERS, [*NUMBERS, "1e3", 0.5, "nan", "inf"]),
    (Decimal, NUMBERS, [*NUMBERS, "1000.01"]),
    (int | None, NUMBERS, [*NUMBERS, None]),
    (list[int], NUMBERS, [[], [0], [5, 1001], ["1000"]]),
    (str, WORDS, [*WORDS, "EU", " us ", 5]),
    (list[str], WORDS, [[], ["eu"], ["us", "PROD"]]),
    (Literal["eu", "us"], WORDS[:2], WORDS),
    (Region, WORDS[:2], WORDS),
    (Env, ["prod", "test"], [1, 2, 3]),
    (bool, ["true", "false"], [True, False, "yes", 0, "off"]),
]
PYTHON = {
    ">": "__gt__",
    ">=": "__ge__",
    "<": "__lt__",
    "<=": "__le__",
    "==": "__eq__",
    "!=": "__ne__",
}


def is_covered(alternatives, values):
    """The rule's meaning, worked out on what the tool really got."""

    def holds(given, sign, wanted):
        if isinstance(given, list):
            return any(holds(item, sign, wanted) for item in given)
        if given is None or given != given:
            return sign != "=="
        if isinstance(wanted, int):
            return getattr(Decimal(str(given)), PYTHON[sign])(wanted)
        text = given.name if isinstance(given, Env) else str(given)
        return (text.strip().lower() == wanted) == (sign == "==")

    return any(all(holds(values[name], *rest) for name, *rest in each) for each in alternatives)


@pytest.mark.parametrize("seed", range(40))
def test_a_call_that_a_rule_covers_never_runs_unasked(seed):
    chance, ran = random.Random(seed), []
    kinds = {f"p{n}": chance.choice(KINDS) for n in range(chance.randint(1, 4))}

    def comparison():
        name = chance.choice([*kinds])
        wanted = chance.choice(kinds[name][1])
        return name, chance.choice([*PYTHON] if isinstance(wanted, int) else ["==", "!="]), wanted

    def act(**values):
        ran.append(values)

    def some(make):
        return [make() for _ in range(chance.randint(1, 2))]

    act.__annotations__ = {name: kind[0] for name, kind in kinds.items()}
    act.__signature__ = inspect.Signature(
        [
            inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, annotation=kinds[n][0])
            for n in kinds
        ]
    )
    rules = some(lambda: some(lambda: some(comparison)))
    written = [
        {"act": " or ".join(" and ".join("{} {} {}".format(*c) for c in each) for each in rule)}
        for rule in rules
    ]
    turn = [call("act", **{n: chance.choice(k[2]) for n, k in kinds.items()}) for _ in range(25)]
    offered = StructuredTool.from_function(act, description="Act") if seed % 2 else act
    team, _ = guarded(written, turn, "Ok.", tools=[offered])

    run = team.run("invoice")
    unasked = ran.copy()
    assert not [values for values in unasked if any(is_covered(rule, values) for rule in rules)]
    if run.questions:
        team.resume(run.id, {question.id: "yes" for question in run.questions})
    assert len(ran) == len(unasked) + len(run.questions) > 0


def test_an_approvals_text_spells_out_what_could_hide_or_reorder_its_arguments():
    def note(text: str):
        """Note."""

    script = {"billing": [call("note", text="\u200f12 34\U000e0041 می\u200cخواهم")]}
    team, _ = desk(script, billing={"tools": [note], "approve": "note"})
    (question,) = team.run("invoice").questions
    assert "\\u200f12 34\\U000e0041 می\u200cخواهم" in question.text
    assert question.arguments["text"].startswith("\u200f12 34")

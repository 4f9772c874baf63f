"""The help that the embedded model gets. A stand-in plays the model, so these are exact."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest

from retinue.core.situation import Situation
from retinue.models.local.job import Call, Function, Job, Outcome
from retinue.models.local.prompt import STABLE, Prompt
from retinue.models.local.runtime import Session
from retinue.models.local.specialist import work
from retinue.models.local.supervisor import supervise
from retinue.toolkit.sql import SQL
from retinue.toolkit.tool import ToolContext

SCHOOL = """
CREATE TABLE schools (id INTEGER PRIMARY KEY, name TEXT, budget REAL);
CREATE TABLE teachers (
    id INTEGER PRIMARY KEY, first_name TEXT, last_name TEXT, school_id INTEGER,
    mentored_by INTEGER REFERENCES teachers, hired TEXT
);
CREATE TABLE lessons (id INTEGER PRIMARY KEY, teacher_id INTEGER, subject TEXT, seconds INTEGER);
INSERT INTO schools VALUES (1, 'Hillside', 100), (2, 'Riverbank', 50), (3, 'Newtown', 10);
INSERT INTO teachers VALUES (1, 'Ada', 'Moss', 1, NULL, '2019-05-01'),
    (2, 'Ben', 'Reed', 1, 1, '2021-09-01'), (3, 'Cleo', 'Shaw', 2, 1, '2021-10-01');
INSERT INTO lessons VALUES (1, 2, 'Maths', 1800), (2, 2, 'Maths', 3600), (3, 3, 'Art', 2700);
"""
TEAM = {"analyst": "Answers from the attached database", "writer": "Writes emails"}
CONTROLS = {name: Function(name, "", {}) for name in ("handoff", "delegate", "ask_user")}


@dataclass
class StandIn(Session):
    """Replies from a script, and sorts a message by the first cue that it contains."""

    source: str = ""
    script: list[str] = field(default_factory=list)
    cues: dict[str, str] = field(default_factory=dict)
    prompts: list[Prompt] = field(default_factory=list)
    said: str = ""

    def __post_init__(self) -> None:
        self.emit = lambda text: setattr(self, "said", self.said + text)

    def think(self, prompt: Prompt) -> str:
        self.prompts.append(prompt)
        return self.script.pop(0)

    def say(self, prompt: Prompt) -> str:
        self.emit(text := self.think(prompt))
        return text

    def guess(self, prompt: Prompt) -> list[tuple[str, float]]:
        message = (prompt.messages[-1][1] + prompt.start).rpartition(STABLE)[2]
        return [(f" {name}", 1.0) for cue, name in self.cues.items() if cue in message][:1]


def job(request: str, *tools: Function, agent: str = "clerk", **situation: Any) -> Job:
    functions = {**CONTROLS, **{tool.name: tool for tool in tools}}
    return Job(Situation(agent, "", "", request, **situation), functions, [])


def after(before: Job, call: Call | None, result: str, failed: bool = False) -> Job:
    assert call
    return replace(before, outcomes=[*before.outcomes, Outcome(call, result, failed)])


async def analyse(folder: Path, question: str, *script: str) -> StandIn:
    """Run an analyst's two turns, with the real tool's briefing and result."""
    with closing(sqlite3.connect(folder / "school.db")) as database:
        database.executescript(SCHOOL)
    context = ToolContext("run", "task", "analyst", question, {"school.db": folder / "school.db"})
    assert SQL.brief
    task = job(question, Function("sql", "", {}), briefings={"sql": await SQL.brief(context)})
    model = StandIn(script=list(script))
    call = work(model, task)
    assert call
    assert work(model, after(task, call, await SQL.call(call.arguments, context))) is None
    return model


@pytest.mark.parametrize(
    ("question", "selection", "condition", "answer"),
    [
        (
            "How many lessons does Hillside give?",
            "COUNT(lessons.id)",
            "schools.name = 'Hillside'",
            "2",
        ),
        ("How many teachers give Maths?", "COUNT(teachers.id)", "lessons.subject = 'Maths'", "1"),
        (
            "How many lessons last over 40 minutes?",
            "COUNT(lessons.id)",
            "lessons.seconds > 2400",
            "2",
        ),
        ("How many schools have no teachers?", "COUNT(schools.id)", "teachers.id IS NULL", "1"),
        (
            "How many schools have at least two teachers?",
            "COUNT(schools.id)",
            "COUNT(teachers.id) >= 2",
            "1",
        ),
        (
            "Who was hired before 2020?",
            "teachers.first_name",
            "strftime('%Y', teachers.hired) < '2020'",
            "Ada Moss",
        ),
    ],
)
async def test_a_draft_without_joins_becomes_the_right_query(
    tmp_path: Path, question: str, selection: str, condition: str, answer: str
) -> None:
    draft = f"SELECT {selection} FROM schools WHERE {condition}"
    model = await analyse(tmp_path, question, draft, f"It is {answer}.")
    assert model.said == f"It is {answer}."
    assert f'"{condition}"' in (model.prompts[0].grammar or "")


async def test_a_ranking_is_grouped_and_shows_a_name_for_a_key(tmp_path: Path) -> None:
    draft = "SELECT lessons.teacher_id FROM lessons ORDER BY COUNT(lessons.id)"
    model = await analyse(tmp_path, "Who gives the most lessons?", draft, "Ben Reed does.")
    assert model.said == "Ben Reed does (lesson count: 2)."


async def test_a_ranking_takes_each_subject_whole(tmp_path: Path) -> None:
    draft = "SELECT lessons.subject, lessons.seconds FROM lessons ORDER BY lessons.seconds"
    model = await analyse(tmp_path, "Which subject has the highest total?", draft, "Maths.")
    assert model.said == "Maths (sum of seconds: 5400)."


async def test_a_sum_that_a_join_would_inflate_is_drafted_again(tmp_path: Path) -> None:
    draft = "SELECT SUM({}) FROM lessons WHERE lessons.subject = 'Maths'"
    drafts = draft.format("schools.budget"), draft.format("lessons.seconds")
    model = await analyse(tmp_path, "What is the total for Maths?", *drafts, "It is 5,400.")
    assert model.said == "It is 5,400."
    assert "SUM(schools.budget)" not in (model.prompts[1].grammar or "")


@pytest.mark.parametrize("sentence", ["There are 4.", "There are 3 of 12.", "There are some."])
async def test_a_sentence_that_changes_the_figure_is_dropped(tmp_path: Path, sentence: str) -> None:
    draft = "SELECT COUNT(schools.id) FROM schools"
    assert (await analyse(tmp_path, "How many schools?", draft, sentence)).said == "school count: 3"


def test_a_figure_and_an_email_are_two_dependent_subtasks() -> None:
    task = job("Email Dana the total budget", agent="supervisor", colleagues=TEAM)
    model = StandIn(script=["the total budget"], cues={"email": "writer", "total": "analyst"})
    plan = supervise(model, task)
    assert plan
    assert plan.arguments["subtasks"] == [
        {"id": "step1", "agent": "analyst", "task": "the total budget"},
        {
            "id": "step2",
            "agent": "writer",
            "task": "Email Dana the total budget",
            "needs": ["step1"],
        },
    ]
    outcome = "[step1] analyst: done\n160\n\n[step2] writer: done\nDear Dana,\n\nIt is 160."
    assert supervise(model, after(task, plan, outcome)) is None
    assert model.said == "Dear Dana,\n\nIt is 160."


def test_an_email_that_loses_the_figure_gets_it_back() -> None:
    model = StandIn(script=["Subject: Budget\n\nAll is well."])
    work(model, job("Write an email about it", results={"step1": "The budget is 160."}))
    assert model.said.endswith("P.S. The budget is 160.")


def test_the_supervisor_hands_off_asks_or_answers_but_never_forces() -> None:
    def decide(request: str, **cues: str) -> Call | None:
        model = StandIn(script=["I cannot do that."], cues=cues)
        return supervise(model, job(request, agent="supervisor", colleagues=TEAM))

    assert decide("How many are there?", many="analyst") == Call(
        "handoff", {"agent": "analyst", "note": ""}
    )
    assert decide("Water my plants today", plants="other") is None
    unclear = decide("Sort out that thing")
    assert unclear
    assert unclear.name == "ask_user"


ORDER = Function(
    "order",
    "Buy or sell",
    {
        "properties": {
            "item": {"type": "string"},
            "units": {"type": "integer"},
            "limit": {"type": "number"},
        },
        "required": ["item", "units"],
    },
)


def test_arguments_come_from_the_request_and_the_report_is_quoted_whole() -> None:
    model = StandIn(script=['{"item": "BOLT", "units": 5, "limit": 5}'], cues={"": "order"})
    task = job("Buy five BOLT", ORDER)
    call = work(model, task)
    assert call == Call("order", {"item": "BOLT", "units": 5})
    assert work(model, after(task, call, "Bought 3 BOLT.\n2 are out of stock.")) is None
    assert model.said == "Bought 3 BOLT.\n2 are out of stock."


@pytest.mark.parametrize(("request_", "missing"), [("Buy some BOLT", "units"), ("Buy 5", "item")])
def test_a_missing_argument_is_asked_for_not_invented(request_: str, missing: str) -> None:
    model = StandIn(script=['{"item": "NUT", "units": 5}'], cues={"": "order"})
    question = f'What should I give order as "{missing}"?'
    assert work(model, job(request_, ORDER)) == Call("ask_user", {"question": question})


def test_a_failed_call_is_not_repeated_with_a_value_that_nobody_asked_for() -> None:
    model = StandIn(script=['{"item": "BOLT", "units": 5}'])
    failed = Call("order", {"item": "Brick", "units": 5})
    assert work(model, after(job("Buy 5 of Brick", ORDER), failed, "Try BOLT.", True)) is None
    assert model.said == "order failed: Try BOLT."

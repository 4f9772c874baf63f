"""Labelled files, and the commands that read and write them."""

import json
import subprocess
import sys

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from typer.testing import CliRunner

from retinue import Agent, ConfigError, InputError, Team
from retinue.cli import app
from retinue.core.routing import Routing
from retinue.routing.evaluation import evaluate
from retinue.routing.labelled import Labels, read_rows
from retinue.routing.router import Router
from retinue.routing.verdict import Verdict
from retinue.toolkit.tables.writing import write_rows

TEAM = """
agents:
  - {name: billing, description: Money, keywords: [invoice]}
  - {name: tech_support, description: Bugs, keywords: [crash]}
"""
LABELS = Labels(["billing", "tech_support"])
TABLE = 'text,agent\n"Café, £5",billing\nIt broke,tech_support\nHello,\n'
RECORDS = [
    {"text": "Café, £5", "agent": "billing"},
    {"text": "It broke", "agent": "tech_support"},
    {"text": "Hello", "agent": None},
]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("RETINUE_CACHE", str(tmp_path / "cache"))

    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    write("team.yaml", TEAM)
    return write


@pytest.fixture
def retinue(tmp_path, monkeypatch):
    """The command's output, from this process, which is quicker than starting another."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, stdin="": (
        CliRunner().invoke(app, arguments, input=stdin, catch_exceptions=False).stdout
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", TABLE),
        ("bom.csv", TABLE.encode("utf-8-sig")),
        ("excel.csv", TABLE.replace("\n", "\r\n").encode("cp1252")),
        ("mac.csv", TABLE.replace("\n", "\r")),
        ("headless.csv", TABLE.partition("\n")[2]),
        (
            "wide.txt",
            "text\tagent\nCafé, £5\tbilling\nIt broke\ttech_support\nHello".encode("utf-16"),
        ),
        (
            "report.csv",
            "Examples;;\n;;\nId;Label;Request\n1;BILLING;Café, £5\n;;\n\n"
            "2; Tech Support ;It broke\n3;none;Hello\n",
        ),
        ("team.csv", TABLE.replace("agent", "team")),
        ("desk.csv", TABLE.replace("agent", "Help desk")),
        ("pasted.txt", f"```csv\n{TABLE}```\n"),
        ("pasted.jsonl", "```json\n" + "\n".join(map(json.dumps, RECORDS)) + "\n```"),
        ("desk.json", json.dumps(RECORDS).replace("agent", "desk")),
        ("lines.jsonl", "\n\n".join(map(json.dumps, RECORDS))),
        ("list.json", json.dumps(RECORDS, indent=2)),
    ],
)
def test_files_are_read_as_people_save_them(write, name, content):
    rows = read_rows(write(name, content), LABELS)
    assert [{"text": row.text, "agent": LABELS.agent(row.label)} for row in rows] == RECORDS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,agent\n"Two\nlines",billing\n\nHi,biling', 'line 5: the label "biling"'),
        ("a.csv", "text,agent\nHi, there,billing", "line 2: there are more cells than columns"),
        ("a.csv", 'text,agent\n"Hi,billing\nYo,billing', "line 2: .* Check its quotes"),
        ("a.csv", "text,agent\n,billing", "line 2: there is no request"),
        ("a.csv", "text,agent\n", "holds no requests"),
        ("a.csv", b"PK\3\4\0\0\1", "Save it as CSV UTF-8"),
        ("a.xlsx", b"PK\3\4\0\0", "not a sound workbook"),
        ("a.txt", "Hi\nHello", "has no labels"),
        ("a.jsonl", '{"text": "Hi", "agent": null}\n{"text": ', "line 2: this is not JSON"),
        ("a.jsonl", '{"text": "A", "agent": null}\n{"text": "B", "agnet": 1}', "2: .* is missing"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(write, name, content, message):
    router = Router([Agent("billing", "Money")], Routing(), None)
    with pytest.raises(InputError, match=message):
        evaluate(router, write(name, content), 0.98)


def test_a_workbook_is_a_routing_file(tmp_path):
    write_rows(tmp_path / "a.xlsx", ["text", "agent"], [list(r.values()) for r in RECORDS], 2)
    rows = read_rows(tmp_path / "a.xlsx", LABELS)
    assert [{"text": row.text, "agent": LABELS.agent(row.label)} for row in rows] == RECORDS


def test_a_plain_list_keeps_its_quotes_and_loses_its_fence(write):
    rows = read_rows(write("a.txt", '```text\n"Pay" is grey, why?\nHi\n```'), LABELS)
    assert [(row.line, row.text) for row in rows] == [(2, '"Pay" is grey, why?'), (3, "Hi")]


def test_agents_take_their_examples_from_files(write):
    labelled = write("all.csv", TABLE + "Sue them,legal\n")
    agents = [
        Agent("billing", "Money", examples=[labelled]),
        Agent("tech_support", "Bugs", examples=[labelled, "It froze"]),
        Agent("sales", "Offers", examples=[write("sales.txt", "Hi, any offers?\n\nA quote\n")]),
    ]
    router = Router(agents, Routing(embeddings=DeterministicFakeEmbedding(size=64)), None)
    asked = ["Café, £5", "It broke", "It froze", "Hi, any offers?", "Hello", "Sue them"]
    picks = [router.decide(text).agent for text in asked]
    assert picks == ["billing", "tech_support", "tech_support", "sales", None, None]
    assert 'labelled "legal" (line 5)' in router.warnings()[0]


def test_a_useless_examples_file_fails_when_the_team_is_built(write, tmp_path):
    with pytest.raises(ConfigError, match=r"agent sales: Cannot read .*gone\.csv"):
        Team([Agent("sales", "Offers", examples=[tmp_path / "gone.csv"])])
    with pytest.raises(ConfigError, match=r"No row of .* is labelled bills.* Did you mean billing"):
        Team([Agent("bills", "Money", examples=[write("all.csv", TABLE)])])
    with pytest.raises(ConfigError, match="more than 20,000 examples"):
        Team([Agent("sales", "Offers", examples=[write("many.txt", "Hi\n" * 20_001)])])


def test_eval_finds_the_lowest_margin_that_meets_a_precision(write, monkeypatch):
    router = Router([Agent("billing", "Money")], Routing(), None)
    monkeypatch.setattr(router, "weigh", lambda text, margin: Verdict("billing", float(text), {}))
    file = write("a.csv", "text,agent\n0.9,billing\n0.6,billing\n0.455,\n0.4,billing\n0.1,billing")
    report = evaluate(router, file, 0.98)
    assert (report.precision, report.coverage) == (0.75, 0.75)
    assert (report.suggested.margin, report.suggested.coverage) == (0.46, 0.5)


def test_eval_reports_precision_coverage_and_confusions(write, retinue):
    write("a.csv", "text,agent\nMy invoice,billing\nA \x1b[2J[b]crash,billing\nHi,billing\nYo,\n")
    report = json.loads(retinue("eval", "a.csv", "--json"))
    assert (report["precision"], report["coverage"], report["suggested"]) == (0.5, 2 / 3, None)
    shown = retinue("eval", "a.csv", "--precision", "50")
    assert "billing -> tech_support, as on line 3: A [2J[b]crash" in shown
    assert "For 50.0% precision" in shown


def test_route_answers_each_line_as_it_arrives(write, tmp_path):
    command = [sys.executable, "-m", "retinue", "route"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        for line, answer in [
            (b"\xef\xbb\xbfMy invoice\r\n", ["My invoice", "billing", "rule"]),
            (b"\n", ["", None, None]),
            (b"caf\xe9\n", ["café", None, None]),
        ]:
            process.stdin.write(line)
            process.stdin.flush()
            expected = dict(zip(["text", "agent", "by"], answer, strict=True))
            assert json.loads(process.stdout.readline()) == expected
    assert process.returncode == 0


def test_route_explains(write, retinue):
    answer = json.loads(retinue("route", "--explain", stdin="My invoice"))
    assert (answer["scores"], answer["reason"]) == ({}, 'It matches the keyword "invoice".')


def test_examples_are_reviewed_from_the_command_line(write, retinue):
    id = retinue("examples", "correct", "It froze", "Tech Support").strip()
    assert retinue("examples", "list") == f"{id}\ttech_support\tcorrection\tIt froze\n"
    assert retinue("examples", "accept", "--all") == "Accepted 1.\n"
    assert retinue("examples", "drop", id) == "Dropped 1.\n"
    with pytest.raises(InputError, match=f"no example {id}"):
        retinue("examples", "drop", id)

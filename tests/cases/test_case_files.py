"""Cases as people write them, and the reports that `retinue test` gives."""

import json
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import langsmith
import pytest
from desk import desk
from langsmith.schemas import Example
from test_cases import refunding

from retinue import ConfigError, InputError
from retinue.cases.reading import read_cases
from retinue.testing import call

CALLS = [{"tool": "refund", "arguments": {"order": 42}}]
CASE = {"request": "Café, invoice", "calls": CALLS, "answers": ["yes"], "contains": ["42", "no"]}
IN_A_CELL = json.dumps(CALLS).replace('"', '""')
YAML = """\
- request: Café, invoice
  calls: [{tool: refund, arguments: {order: 42}}]
  answers: yes
  contains: [42, no]
"""


def cases_in(path, content, encoding="utf-8"):
    path.write_text(content, encoding)
    return read_cases(path, desk({})[0]._runner.roster)


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.json", json.dumps([CASE], indent=2), "utf-8-sig"),
        ("a.json", json.dumps({"cases": [CASE]}), "utf-16"),
        ("a.yaml", YAML, "utf-8"),
        ("a.yml", f"cases:\n{YAML}", "utf-16"),
        (
            "a.csv",
            f'request,calls,answers,contains\n"Café, invoice","{IN_A_CELL}",yes,"42\nno"',
            "utf-8",
        ),
        (
            "a.csv",
            f"Our cases\n\nRequest;Calls;Answers;Contains;No calls;\r\n;;;;\r\n"
            f'Café, invoice;"{IN_A_CELL}";yes;"[42, ""no""]";;\r\n',
            "cp1252",
        ),
        (
            "a.csv",
            "```csv\nrequest;calls;answers;contains\n"
            f'Café, invoice;"{IN_A_CELL}";yes;"42\nno"\n```',
            "utf-8",
        ),
    ],
)
def test_each_format_gives_the_same_case(tmp_path, name, content, encoding):
    clean = cases_in(tmp_path / "clean.jsonl", json.dumps(CASE))
    assert cases_in(tmp_path / name, content, encoding) == clean


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("contain: x", "line 3: unknown key 'contain'. Did you mean contains"),
        ("agent: biling", "line 3: agent: There is no agent 'biling'. Did you mean billing"),
        ("no_calls: refnud", "line 3: no_calls: No agent has a tool 'refnud'"),
        ("no_calls: [{tool: refund, arguments: {ordr: 1}}]", "line 3: no_calls: there is no arg"),
        ("status: ok", "line 3: status: Input should be 'done'"),
        ("files: gone.csv", "line 3: files: .*gone.csv"),
        ("context: {tier: 1}", "line 3: context: The team declares no context key"),
        ("check: nowhere:f", "line 3: check: cannot import nowhere"),
        ("contains: ' '", "line 3: contains"),
        ("turns: [a]", "line 2: a case needs either a request or turns"),
        ("judge: a: b", "line 3: this is not valid YAML"),
    ],
)
def test_a_mistake_names_its_line_before_any_call(tmp_path, line, said):
    (tmp_path / "a.yaml").write_text(f"- request: invoice\n- request: invoice\n  {line}\n")
    team, model = desk({})
    with pytest.raises(InputError, match=f"a.yaml, {said}"):
        team.test(tmp_path / "a.yaml")
    assert (model.seen, team.runs()) == ([], [])


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.jsonl", '{"request": "a"}\n\n{"request": "b",}', "line 3: this is not JSON"),
        ("a.jsonl", '{"request": "a"}\n{"turns": [{"request": " "}]}', "line 2: request: The req"),
        ("a.csv", "request,agent\na,tech\nb, c,tech", "line 3: a cell has no column"),
        ("a.csv", "request,expected\na,b", "line 2: unknown key 'expected'"),
        ("a.csv", "question\na", "needs a header with the column request"),
        ("a.yaml", "# none yet", "there are none"),
    ],
)
def test_a_mistake_in_another_format_is_named_too(tmp_path, name, content, said):
    with pytest.raises(InputError, match=said):
        cases_in(tmp_path / name, content)


def test_repeat_gives_a_pass_rate_and_against_what_changed():
    cases = [{"request": request, "contains": "yes"} for request in ("invoice", "crash")]
    before = desk({"billing": ["No."], "tech": ["Yes."]})[0].test(cases)
    team, _ = desk({"billing": lambda _: "Yes.", "tech": ["Yes.", "No.", "Yes.", "Yes."]})
    report = team.test([*cases, "another invoice"], repeat=4, against=before)
    assert [case.pass_rate for case in report.cases] == [1, 0.75, 1]
    assert team.get(report.cases[1].run).answer == "No." and "FAIL  3/4  crash" in str(report)
    against = report.against
    assert (against.fixed, against.broke, against.new) == (
        ["invoice"],
        ["crash"],
        ["another invoice"],
    )
    assert "calls 2 to 2 (+0%), cost unknown" in str(report)


def test_a_report_of_format_1_opens():
    earlier = Path(__file__).parents[1] / "fixtures" / "test-report-v1.json"
    assert desk({"billing": ["Ok."]})[0].test(["invoice"], against=earlier).against.fixed == [
        "invoice"
    ]


def test_text_stays_text_in_each_view():
    report = desk({"billing": ["<b>\x1b[2J"]})[0].test(
        [{"request": "invoice <i>\x07", "contains": "zebra"}]
    )
    assert "<i>" not in report._repr_html_() and "\x07" not in str(report)
    assert ElementTree.fromstring(report.junit()).find(".//testcase").get("name") == "invoice <i>"
    assert report.to_frame().passed.tolist() == [False]


def test_the_command_fits_ci(retinue, provider, tmp_path):
    provider.script = lambda _: "Fixed."
    (tmp_path / "team.yaml").write_text(
        "agents: [{name: tech, description: Bugs, keywords: crash}]"
    )
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/log.txt").write_text("A log")
    (tmp_path / "suite/checks.py").write_text("def short(run): return len(run.answer) < 9")
    (tmp_path / "suite/a.csv").write_text("request,files,check\ncrash,log.txt,checks:short\n")
    passed = retinue("test", "suite/a.csv", "--json")
    assert (passed.status, passed.json["passed"], passed.json["usage"]["model_calls"]) == (0, 1, 1)
    (tmp_path / "before.json").write_text(passed.out)

    provider.script = lambda _: "It cannot be fixed."
    failed = retinue("test", "suite/a.csv", "--against", "before.json", "--junit", "out/junit.xml")
    assert failed.status == 1 and "Broke: crash" in failed.out
    command = next(line for line in failed.out.splitlines() if "retinue trace" in line)
    assert "It cannot be fixed." in retinue(*command.split("retinue ")[1].split()).out
    assert (
        "short returned False"
        in ElementTree.parse(tmp_path / "out/junit.xml").find(".//failure").text
    )
    assert retinue("test", "suite/a.csv", "--against", "team.yaml").status == 2


def example(inputs, outputs=None):
    return Example(id=uuid.uuid4(), dataset_id=uuid.UUID(int=1), inputs=inputs, outputs=outputs)


@pytest.fixture
def dataset(monkeypatch):
    """LangSmith's routes for reading a dataset, on loopback."""
    examples = []
    about = {"id": str(uuid.UUID(int=1)), "name": "desk", "created_at": "2026-01-01T00:00:00Z"}

    class Routes(BaseHTTPRequestHandler):
        def do_GET(self):
            listed = [each.model_dump(mode="json", exclude={"attachments"}) for each in examples]
            routes = {"/datasets": [about] if "name=desk" in self.path else [], "/examples": listed}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(routes.get(self.path.partition("?")[0], {})).encode())

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Routes) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("LANGSMITH_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LANGSMITH_API_KEY", "none")
        langsmith.utils.get_env_var.cache_clear()
        yield examples
        server.shutdown()
    langsmith.utils.get_env_var.cache_clear()


def test_a_langsmith_dataset_is_a_list_of_cases(dataset):
    dataset += [
        example({"request": "invoice", "answers": ["yes"]}, {"calls": CALLS}),
        example({"question": "crash"}, {"answer": "Restart it"}),
        example({"messages": [{"role": "user", "content": "crash"}]}, {"agent": "billing"}),
    ]
    script = {
        "billing": refunding,
        "tech": lambda _: "Reboot.",
        "checker": [call("verdict", unmet=[])],
    }
    team, model = desk(script, billing={"approve": "refund"})
    report = team.test("langsmith:desk")
    assert (report.passed, report.failed) == (2, 1)
    assert [seen for seen in model.seen if "reference: Restart it" in seen.last]
    with pytest.raises(InputError, match="Cannot read the LangSmith dataset 'other'"):
        team.test("langsmith:other")
    with pytest.raises(InputError, match="Case 1: a dataset cannot have 'check'"):
        team.test([example({"request": "a"}, {"check": "os:getcwd"})])


EVALUATION = """
from langsmith import evaluate
from retinue import Agent, Team
from retinue.testing import ScriptedModel

def right_agent(outputs, reference_outputs):
    return outputs["agent"] == reference_outputs["agent"] and outputs["answer"] == "Ok."

agents = [Agent("billing", "Bills", keywords="invoice"), Agent("tech", "Bugs", keywords="crash")]
team = Team(agents, model=ScriptedModel(lambda _: "Ok."))
rows = evaluate(team, "desk", [right_agent], upload_results=False)
print([row["evaluation_results"]["results"][0].score for row in rows])
"""


def test_a_team_is_a_target_for_langsmiths_evaluate(dataset):
    dataset += [example({"question": asked}, {"agent": "tech"}) for asked in ("crash", "invoice")]
    # In a process of its own, since LangSmith keeps its client for good.
    printed = subprocess.check_output([sys.executable, "-c", EVALUATION], text=True)
    assert printed.splitlines()[-1] == "[True, False]"


def test_a_team_can_be_called_but_is_no_tool():
    with pytest.raises(ConfigError, match="a team is no tool"):
        desk({}, billing={"tools": [desk({})[0]]})

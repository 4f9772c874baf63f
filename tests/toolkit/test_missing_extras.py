"""The command for a missing extra names local folders, so no model or remote caller gets it."""

import sys

import openpyxl
import pytest
from desk import desk
from serving import served

from retinue import InputError
from retinue.testing import call

FOR_EACH = {"id": "each", "agent": "tech", "task": "Rate {city}", "for_each": "cities.xlsx"}


@pytest.fixture
def workbook(tmp_path, monkeypatch):
    """A file that needs extras, none of which is installed."""
    for module in ("python.choice", "tables.reading", "sql.opening", "chart", "documents.reader"):
        monkeypatch.setattr(f"retinue.toolkit.{module}.find_spec", lambda _: None)
    openpyxl.Workbook().save(path := tmp_path / "cities.xlsx")
    return path


@pytest.mark.parametrize(
    "turn",
    [
        call("exec_python", code="1"),
        call("shell", command="ls"),
        call("sql", query="SELECT * FROM cities"),
        call("chart", query="SELECT 1", kind="bar", title="One"),
        call("read_file", path="cities.xlsx"),
        call("delegate", subtasks=[FOR_EACH]),
    ],
    ids=lambda turn: turn["name"],
)
def test_a_model_is_told_the_extra_and_the_log_has_the_command(workbook, caplog, turn):
    billing = {"delegates_to": "tech"} if turn["name"] == "delegate" else {"tools": turn["name"]}
    team, model = desk({"billing": [turn, "Sorry."]}, billing=billing, python={"sandbox": "monty"})
    run = team.run("invoice", files=[workbook])
    assert '" extra, and the log has the command' in model.seen[-1].last
    assert sys.executable not in model.seen[-1].text + run.model_dump_json()
    assert sys.executable in caplog.text


def test_a_map_gives_the_command_to_a_local_caller_only(workbook, file, caplog):
    team, _ = desk({}, store=file)
    with pytest.raises(InputError) as refusal:
        team.map(workbook, agent="tech", task="Rate {city}")
    assert sys.executable in str(refusal.value)
    with served(team) as server:
        sent = server.http.post(
            "/files", params={"name": workbook.name}, content=workbook.read_bytes()
        )
        wanted = {"agent": "tech", "task": "Rate {city}", "table": sent.json()["id"]}
        detail = server.http.post("/runs/maps", json=wanted).json()["detail"]
    assert '"data" extra' in detail and sys.executable not in detail
    assert sys.executable in caplog.text

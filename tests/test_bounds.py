"""Input past a limit is refused at every way in, and one bad record harms no other."""

import math
import sqlite3
from contextlib import closing
from itertools import repeat
from typing import Any

import pytest
from desk import desk
from pydantic import BaseModel
from serving import TOMORROW, served, until

from retinue import ConfigError, InputError, Team
from retinue.testing import ask_user

CONTEXT = {"order": {"write": "all"}}


def deep(levels):
    value = []
    for _ in range(levels):
        value = [value]
    return value


def circular():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    "value",
    [
        lambda: deep(210),
        circular,
        lambda: "x" * 10**8,
        lambda: [0] * 10**6,
        lambda: {"a": math.inf},
        lambda: {"a": -(10**4299)},
    ],
)
def test_a_context_value_or_an_answer_that_could_not_be_read_back_is_refused(value):
    team, _ = desk({"billing": [ask_user("Which?")]}, context=CONTEXT)
    with pytest.raises(InputError, match="context key 'order'"):
        team.run("invoice", context={"order": value()})
    assert team.runs() == []
    run = team.run("invoice")
    with pytest.raises(InputError, match="q1"):
        team.resume(run.id, {"q1": value()})


def test_a_server_refuses_a_deep_context_in_a_run_and_in_a_schedule(tmp_path):
    body = {"request": "invoice", "context": {"order": deep(210)}}
    with served(desk({}, context=CONTEXT, store=tmp_path)[0]) as server:
        assert server.http.post("/runs", json=body).status_code == 422
        assert (
            server.http.put("/schedules/s", json={**body, "cron": "* * * * *"}).status_code == 422
        )
        assert server.client.runs() == server.client.schedules() == []


def test_a_typed_result_that_is_nested_too_deep_goes_back_to_its_model():
    class Found(BaseModel):
        data: Any

    turns = [f'{{"data": {deep(198)}}}', '{"data": 1}']
    team, _ = desk({"billing": turns}, billing={"result_type": Found})
    assert team.get(team.run("invoice").id).data == {"data": 1}


def test_one_bad_record_hides_and_stops_no_other(retinue, tmp_path):
    team, _ = desk({"*": lambda _: "Ok."}, store=tmp_path / "home")
    for id in ("good", "bad-event", "bad-summary"):
        team.run("invoice", id=id)
    with served(team) as server:
        bad_job = server.client.submit("invoice", thread="t", at=TOMORROW).id
        for name in ("bad", "lost-zone", "sound"):
            server.client.schedule(name, "invoice", cron="0 9 1 1 *")
    too_deep = f"""'"context":{{}}', '"context":{{"a":{deep(210)}}}'"""
    with closing(sqlite3.connect(tmp_path / "home/runs.sqlite")) as database:
        database.executescript(
            f"""UPDATE events SET event = '{{' WHERE run = 'bad-event' AND seq = 2;
            UPDATE runs SET summary = '{{' WHERE id = 'bad-summary';
            UPDATE queue SET due = 1, job = replace(job, {too_deep});
            UPDATE schedules SET schedule = replace(schedule, {too_deep}) WHERE name = 'bad';
            UPDATE schedules SET schedule = replace(schedule, 'UTC', 'Atlantis')
            WHERE name = 'lost-zone';
            UPDATE schedules SET due = 0, schedule = json_set(schedule, '$.next', 0)"""
        )
    assert [run.id for run in team.runs()] == ["good"]
    assert retinue("runs").out.startswith("good") and retinue("stats").out.startswith("1 run")
    with served(team) as server:
        scheduled = until(lambda: server.http.get("/schedules/sound").json()["last_run"])
        assert server.client.result(scheduled).answer == "Ok."
        later = server.client.run("invoice", thread="t")
        assert [run.id for run in server.client.runs()] == ["good", scheduled, later.id]
        assert server.http.get(f"/runs/{bad_job}").status_code == 404


def test_more_than_10_000_files_are_refused_before_any_is_read():
    with pytest.raises(InputError, match="10,000 files"):
        desk({})[0].run("invoice", files=repeat("no such file"))


def test_a_team_file_of_too_many_plain_values_is_refused_before_they_are_built(
    tmp_path, monkeypatch
):
    (tmp_path / "team.yaml").write_text(f"agents: [{'a,' * 2_400_000}]")
    monkeypatch.delattr("yaml.compose")
    with pytest.raises(ConfigError, match="over 500,000 values"):
        Team.from_file(tmp_path / "team.yaml")


@pytest.mark.parametrize("name", ["tokens", "turns", "cost", "deadline"])
def test_a_limit_that_could_not_be_read_back_is_refused(name):
    team, _ = desk({"billing": [ask_user("Which?")]})
    with pytest.raises(InputError, match="over 4,000 digits"):
        team.run("invoice", limits={name: 10**5000})
    run = team.run("invoice")
    with pytest.raises(InputError, match="over 4,000 digits"):
        team.resume(run.id, "That", limits={name: 10**5000})
    assert team.runs() == [run]

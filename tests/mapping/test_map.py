"""An agent over each row of a table."""

import asyncio
import csv
import json
import signal
import subprocess
import sys
from collections import Counter
from datetime import date
from typing import Literal

import numpy
import pandas
import pytest
from desk import desk, forever
from engines import on_both_engines
from pydantic import BaseModel
from serving import served, until

from retinue import Endpoint, InputError, Refused, Team
from retinue.testing import call

ROWS = [{"id": f"{number:05}", "text": f"note {number}"} for number in range(1, 31)]
CLASSIFY = {"agent": "tech", "task": "Classify: {text}"}


def echo(seen):
    return seen.last.upper()


def failing_on(*words):
    return lambda seen: RuntimeError("no") if seen.last.endswith(words) else echo(seen)


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [*csv.reader(file)]


@on_both_engines
def test_every_row_comes_out_in_order_as_it_went_in(tmp_path):
    table, out = tmp_path / "in.csv", tmp_path / "out.csv"
    table.write_text('id,text,Status\r\n00042,"{id}, {0}",open\r\n7,=1+1,\r\n', "utf-8-sig")
    team, model = desk({"tech": echo})
    run = team.map(table, agent="Tech", task='{text} {{id}} {"a": 1}', out=out)
    assert read(out) == [
        ["id", "text", "Status", "result", "status_2", "error"],
        ["00042", "{id}, {0}", "open", '{ID}, {0} {ID} {"A": 1}', "done", ""],
        ["7", "=1+1", "", '\'=1+1 {ID} {"A": 1}', "done", ""],
    ]
    assert (run.status, run.answer, len(run.data)) == ("done", "2 of 2 rows done.", 2)
    assert all("00042" not in seen.text for seen in model.seen) and team.replay(run.id) is None


@on_both_engines
def test_the_same_id_does_only_the_rows_that_are_not_done():
    team, model = desk({"tech": failing_on(" 3", " 17")})
    run = team.map(ROWS, id="r", **CLASSIFY)
    assert run.status == "partial" and "2 rows did not finish: row-3, row-17" in run.reason
    assert run.to_frame().status.value_counts().to_dict() == {"done": 28, "failed": 2}
    model._scripts["tech"] = echo
    again = team.map(ROWS, id="r", **CLASSIFY)
    assert (again.status, len(model.seen), again.data[2]) == ("done", 32, "CLASSIFY: NOTE 3")
    assert team.map(ROWS, id="r", **CLASSIFY).to_frame().equals(again.to_frame())


@pytest.mark.parametrize(
    "change",
    [{"task": "Sort: {text}"}, {"agent": "billing"}, {"rows": [*ROWS[:-1], {"text": "note 30"}]}],
)
def test_the_same_id_with_another_table_or_task_is_refused(change):
    team, _ = desk({"tech": echo})
    team.map(ROWS, id="r", **CLASSIFY)
    with pytest.raises(InputError, match="another table, task or agent"):
        team.map(**{"rows": ROWS, **CLASSIFY, **change}, id="r")


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"task": "Classify: {txt}"}, "no such column. Did you mean text"),
        ({"task": "{text} at {text:.2f}"}, "no such column"),
        ({"task": "Classify it"}, "names no column"),
        ({"agent": "nobody"}, "not in the team"),
        ({"out": "missing/out.csv"}, "Cannot write"),
        ({"out": "out.docx"}, "end its name with"),
        ({"out": "link.csv"}, "the table that is read"),
        ({"limits": {"subtasks": 1}}, "Raise the subtasks limit"),
        ({"rows": []}, "no rows"),
        ({"rows": ["a"]}, "a list of dicts"),
        ({"first": 0}, "cannot be 0"),
    ],
)
def test_a_mistake_is_refused_before_any_call(change, why, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("text\na\nb\n")
    (tmp_path / "link.csv").symlink_to("in.csv")
    team, _ = desk([])
    with pytest.raises(InputError, match=why):
        team.map(**{"rows": "in.csv", **CLASSIFY, **change})
    assert team.runs() == []


def test_the_input_and_the_output_stay_put_when_the_working_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("text\na\n")
    (tmp_path / "sub").mkdir()
    team, _ = desk({"tech": lambda _: monkeypatch.chdir("sub") or "Moved."})
    run = team.map("in.csv", out="out.csv", **CLASSIFY)
    assert read(tmp_path / "out.csv")[1][:2] == ["a", "Moved."]
    with pytest.raises(InputError, match="the table that is read"):
        run.save("../in.csv")


class Label(BaseModel):
    kind: Literal["bug", "idea"]
    status: int


def test_a_frame_keeps_its_index_and_types_and_typed_fields_become_columns():
    frame = pandas.DataFrame({"text": ["a", None], "n": [1, 2]}, index=[7, 7])
    team, model = desk({"tech": lambda _: '{"kind": "bug", "status": 5}'})
    out = team.map(frame, agent="tech", task="{n}: {text}.", result_type=Label).to_frame()
    assert out[["text", "n"]].equals(frame)
    assert {seen.last.splitlines()[-1] for seen in model.seen} == {"1: a.", "2: ."}
    assert [*out.columns][2:] == ["result", "status", "error", "kind", "status_2"]
    assert out.status_2.tolist() == [5, 5]


@pytest.mark.parametrize("as_dicts", [False, True])
def test_values_of_pandas_and_numpy_reach_the_task_and_the_file_whole(as_dicts, tmp_path):
    frame = pandas.DataFrame(
        {
            "wait": pandas.to_timedelta(["26h", None]),
            "day": pandas.to_datetime(["2024-01-02", None]),
            "text": ["a", float("nan")],
            "n": pandas.Series([numpy.int64(3), pandas.NA], dtype=object),
            "nested": [{date(2024, 1, 2): numpy.arange(2_000)}, None],
        }
    )
    rows, out = frame.to_dict("records") if as_dicts else frame, tmp_path / "out.jsonl"
    run = desk({"tech": echo})[0].map(rows, agent="tech", task="{wait}/{text}/{n}", out=out)
    assert run.data == ["26:00:00/A/3", "//"]
    full, empty = ([*json.loads(line).values()][:5] for line in out.read_text().splitlines())
    assert full == ["26:00:00", "2024-01-02 00:00:00", "a", 3, {"2024-01-02": [*range(2_000)]}]
    assert empty == [None] * 5
    run.save(tmp_path / "out.parquet")


@pytest.mark.parametrize(
    ("index", "written"),
    [
        (["Ana"], {"index": "Ana", "text": "a"}),
        ([7], {"text": "a"}),
        (pandas.Index([7], name="id"), {"id": "7", "text": "a"}),
        (pandas.Index(["a"], name="text"), {"text": "a"}),
    ],
)
def test_an_index_is_written_if_it_says_more_than_the_columns(index, written, tmp_path):
    frame, out = pandas.DataFrame({"text": ["a"]}, index), tmp_path / "out.csv"
    desk({"tech": echo})[0].map(frame, out=out, **CLASSIFY)
    assert [row[:-3] for row in read(out)] == [[*written], [*written.values()]]


@pytest.mark.parametrize("number", [2**53 + 1, 2**70 + 1])
def test_a_frame_does_not_round_whole_numbers_beside_a_gap(number):
    rows = [{"id": number, "text": "a"}, {"text": "b"}]
    assert int(desk({"tech": echo})[0].map(rows, **CLASSIFY).to_frame().id[0]) == number


def test_a_column_is_named_as_one_would_type_it():
    rows = [{" region": "a", "Net\nprice\xa0": "b", "cafe\u0301": "c"}]
    run = desk({"tech": echo})[0].map(rows, agent="tech", task="{region}{Net price}{café}")
    assert run.data == ["ABC"] and [*run.to_frame().columns][:3] == [*rows[0]]


def test_what_the_reader_assumed_is_said_even_if_the_task_is_then_refused(tmp_path, caplog):
    (tmp_path / "in.csv").write_text("text,1,2\na,4,5\nb,7,8\n")
    with pytest.raises(InputError, match="no such column"):
        desk([])[0].map(tmp_path / "in.csv", **CLASSIFY)
    assert "seems to have no header" in caplog.text


def test_limits_that_were_not_set_grow_with_the_rows_and_others_bind():
    rows = [{"text": number} for number in range(600)]
    assert desk({"tech": echo})[0].map(rows, **CLASSIFY).status == "done"
    team, model = desk({"tech": echo}, limits={"model_calls": 500})
    run = team.map(rows, id="r", **CLASSIFY)
    assert (run.status, len(model.seen), len(run.to_frame())) == ("stopped", 500, 600)
    assert team.map(rows, id="r", limits={"model_calls": 600}, **CLASSIFY).status == "done"


def test_it_stops_early_if_the_first_rows_all_fail_in_one_way_but_not_when_it_goes_on():
    rows = [{"text": number} for number in range(1_000)]
    team, model = desk({"tech": lambda seen: RuntimeError(f"bad key, request {len(model.seen)}")})
    run = team.map(rows, id="r", **CLASSIFY)
    assert (
        run.status == "stopped"
        and "first 10 rows all failed" in run.reason
        and "bad key" in run.reason
    )
    assert len(model.seen) < 50
    model._scripts["tech"] = failing_on(*(f" {number}" for number in range(20)))
    assert team.map(rows, id="r", **CLASSIFY).answer.startswith("980 of 1,000 rows done.")


def test_the_first_rows_give_an_estimate():
    _, model = desk({"tech": echo})
    team = Team(desk([])[0].agents, model=Endpoint(model, price=(1_000, 1_000)))
    run = team.map(ROWS, first=3, **CLASSIFY)
    assert len(run.to_frame()) == len(model.seen) == 3
    assert "All 30 rows would take about 30 model calls" in run.estimate
    assert f"${run.usage.cost * 10:,.2f}" in run.estimate


def test_rows_meet_the_guards_before_they_are_stored_and_one_with_no_task_is_stopped(tmp_path):
    def guard(text):
        if "rude" in text:
            raise Refused("No.")
        return text.replace("4111", "[card]")

    team, model = desk({"tech": echo}, guards={"request": guard}, store=tmp_path)
    rows = [{"text": text, "other": "unused"} for text in ("4111", "rude", " ")]
    for _ in range(2):
        frame = team.map(rows, id="r", agent="tech", task="{text}").to_frame()
    assert frame.status.tolist() == ["done", "stopped", "stopped"] and len(model.seen) == 1
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"[card]" in stored and not any(
        word in stored for word in (b'"4111', b"rude", b"unused")
    )


@on_both_engines
def test_a_rows_approval_waits_and_spares_the_others():
    script = {"row-2": [call("refund", order=2), "Refunded."], "billing": echo}
    team, _ = desk(script, billing={"approve": "refund"})
    run = team.map(ROWS, id="r", agent="billing", task="{text}")
    assert Counter(run.to_frame().status) == {"done": 29, "needs_input": 1}
    assert team.resume("r", "yes").data[1] == "Refunded."


async def test_an_interrupted_map_writes_what_is_done_and_only_so_many_rows_work_at_once(tmp_path):
    team, model = desk({"tech": lambda seen: echo(seen) if seen.last[-2] == " " else forever()})
    out = tmp_path / "out.csv"
    working = asyncio.create_task(team.amap(ROWS, out=out, concurrency=2, **CLASSIFY))
    await asyncio.to_thread(until, lambda: len(model.seen) == 11)
    working.cancel()
    await asyncio.wait([working])
    assert [row[3] for row in read(out)[1:]] == ["done"] * 9 + ["cancelled"] * 21


class TooManyRequests(Exception):
    status_code = 429


def test_a_row_outlasts_many_refusals_while_others_get_through(monkeypatch):
    monkeypatch.setattr("retinue.models.failures._FIRST_WAIT_SECONDS", 0.0001)
    monkeypatch.setattr("retinue.core.pace._LEAST_RATE", 500)
    team, _ = desk({"row-30": [*[TooManyRequests("Slow down")] * 12, "At last."], "tech": echo})
    assert team.map(ROWS, **CLASSIFY).data[-1] == "At last."


def test_a_server_is_sent_only_the_columns_of_the_task(store, tmp_path):
    team, model = desk({"tech": failing_on(" 3")}, store=store)
    with served(team) as server:
        run = server.client.map(ROWS, key="k", out=tmp_path / "out.jsonl", **CLASSIFY)
        model._scripts["tech"] = echo
        again = server.client.map(ROWS, key="k", **CLASSIFY)
        inline = server.http.post("/runs/maps", json={"rows": ROWS[:2], **CLASSIFY}).json()
        assert server.client.result(inline["id"]).data == again.data[:2]
        greedy = {"rows": ROWS, "limits": {"model_calls": 10**6}, **CLASSIFY}
        assert "can only lower it" in server.http.post("/runs/maps", json=greedy).text
    assert (run.status, again.status, again.id, len(model.seen)) == ("partial", "done", run.id, 33)
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])["id"] == "00001"


APPLICATION = """
import asyncio, os
from retinue import Agent, Team
from retinue.testing import ScriptedModel

async def turn(seen):
    with open("calls", "a") as calls:
        print(seen.last, file=calls)
    if os.path.exists("slow") and int(seen.last) > 600:
        await asyncio.sleep(60)
    return f"ok {seen.last}"

team = Team([Agent("tech", "All")], model=ScriptedModel(turn))
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_command_goes_on_after_ctrl_c_or_a_kill(ending, retinue, tmp_path):
    (tmp_path / "graph.py").write_text(APPLICATION)
    (tmp_path / "in.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(1, 701)))
    (tmp_path / "slow").touch()
    calls, out = tmp_path / "calls", tmp_path / "out.csv"
    command = ["map", "in.csv", "--agent", "tech", "--task", "{n}", "--out", "out.csv", "--id", "r"]
    how = {"cwd": tmp_path, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", "-m", "retinue", *command], **how) as process:
        until(lambda: calls.exists() and len(calls.read_text().split()) == 616)
        process.send_signal(ending)
        said = process.communicate()[1]
    if ending == signal.SIGINT:
        assert "--id r" in said and Counter(row[2] for row in read(out))["done"] == 600
    (tmp_path / "slow").unlink()
    done = retinue(*command, "--json")
    assert (done.status, done.json["status"], len(calls.read_text().split())) == (0, "done", 716)
    assert [row[1] for row in read(out)[1:]] == [f"ok {n}" for n in range(1, 701)]

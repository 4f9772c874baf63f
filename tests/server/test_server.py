"""Runs over HTTP: the contract's routes, the queue, streams and files, on both kinds of store."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from desk import desk
from serving import TOMORROW, Gate, echo, frames, measured, served, until

from retinue import Agent, InputError, Team
from retinue.server import chores, followers, uploading
from retinue.testing import ScriptedModel, ask_user, call, delegate


def test_a_run_is_accepted_and_then_reads_as_it_does_in_python(store):
    team, _ = desk({"billing": [call("refund", order=7), "Refunded."]}, store=store)
    with served(team) as server:
        accepted = server.http.post("/runs", json={"request": "invoice \0 %s ?", "thread": "t'1"})
        assert (accepted.status_code, accepted.json()["status"]) == (202, "queued")
        run = server.http.get(accepted.headers["location"], params={"wait": 30}).json()
        assert (run["status"], run["answer"], run["thread"]) == ("done", "Refunded.", "t'1")
        assert run == team.get(run["id"]).model_dump(mode="json")
        assert server.http.get("/health").json() == {"status": "ok"}


def test_an_answered_question_is_gone_at_once_though_its_run_must_wait(store):
    gate = Gate()
    team, _ = desk({"billing": [ask_user("Which order?"), echo], "tech": gate}, store=store)
    with served(team, concurrency=1) as server:
        asking = server.client.run("invoice")
        server.client.submit("crash")
        until(lambda: gate.reached)
        path, question = f"/runs/{asking.id}/answers", asking.questions[0].id
        wrong = server.http.post(path, json={"answers": {"nope": "42"}})
        assert wrong.status_code == 422 and "Which order?" in wrong.json()["detail"]

        first = {"json": {"answers": {question: "42"}}, "headers": {"idempotency-key": "k"}}
        for reply in (server.http.post(path, **first), server.http.post(path, **first)):
            assert reply.status_code == 202
            assert (reply.json()["status"], reply.json()["questions"]) == ("queued", [])
        assert server.http.post(path, json={"answers": {question: "43"}}).status_code == 409
        assert [run.id for run in server.client.runs(status="queued")] == [asking.id]
        gate.open()
        assert "42" in server.client.result(asking.id).answer


def test_an_approval_can_change_the_arguments(file):
    script = {"billing": [call("refund", order=7), echo]}
    team, _ = desk(script, billing={"approve": ["refund"]}, store=file)
    with served(team) as server:
        run = server.client.run("invoice")
        run = server.client.resume(run.id, {"decision": "yes", "arguments": {"order": 8}})
        assert "order 8 refunded" in run.answer


def test_an_answer_given_while_others_work_is_taken_up(file):
    gate = Gate()
    plan = delegate(("a", "billing", "x"), ("b", "tech", "y"))
    team, _ = desk(
        {"supervisor": [plan, "Both."], "a": [ask_user("?"), "A"], "b": gate}, store=file
    )
    with served(team) as server:
        id = server.client.submit("Go").id
        until(lambda: server.client.get(id).questions)
        assert server.client.answer(id, "So").status == "running"
        gate.open()
        assert server.client.result(id).answer == "Both."


def test_one_idempotency_key_is_one_run(store):
    team, model = desk({"tech": echo}, store=store)
    with served(team) as server, ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: server.client.submit("crash", key="k").id, range(8)))
        done = server.client.result(ids.pop())
        assert not ids and server.client.submit("crash", key="k") == done
        with pytest.raises(InputError, match="used for another request"):
            server.client.submit("crash", key="k", thread="other")
        assert len(model.seen) == 1

        until(lambda: team.delete(done.id))
        assert until(lambda: server.http.get(f"/runs/{done.id}").status_code == 404)
        assert server.client.run("Another crash", key="k").status == "done"


def test_runs_on_a_thread_take_turns_whatever_their_priority(store):
    gate = Gate()
    team, model = desk({"tech": gate}, store=store)
    with served(team) as server:
        runs = [server.client.submit(f"crash {n}", thread="t", priority=n) for n in range(3)]
        server.client.submit("crash elsewhere")
        until(lambda: len(gate.reached) == 2)
        on_thread = server.client.runs(thread="t")
        assert sorted(run.status for run in on_thread) == ["queued", "queued", "running"]
        gate.open()
        assert server.client.result(runs[2].id).status == "done"
        assert [run.id for run in team.runs(thread="t")] == [run.id for run in runs]
        assert model.seen[-1].text.count("Re: ") >= 2


def test_a_full_queue_says_when_to_try_again(store):
    gate = Gate()
    with served(desk({"tech": gate}, store=store)[0], concurrency=1, queue=1) as server:
        server.client.submit("crash 1")
        until(lambda: gate.reached)
        waiting = server.client.submit("crash 2", key="k")
        refused = server.http.post("/runs", json={"request": "crash 3"})
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert server.client.submit("crash 2", key="k") == waiting
        assert len(server.client.runs()) == 2


def test_cancel_stops_a_run_at_any_stage_and_resume_carries_it_on(store):
    gate, told = Gate(), []
    team, _ = desk({"billing": [ask_user("?"), ask_user("?")], "tech": gate}, store=store)
    with served(team, concurrency=1, consumers=[told.append]) as server:
        client = server.client
        asking, answered = client.run("invoice"), client.run("invoice")
        working = client.submit("crash 1")
        until(lambda: gate.reached)
        queued = client.submit("crash 2")
        client.answer(answered.id, "So")
        runs = (asking, answered, queued, working)
        assert [client.cancel(run.id).status for run in runs] == ["cancelled"] * 4
        assert client.cancel(working.id).status == "cancelled"
        gate.open()
        assert client.resume(queued.id).answer == "Re: crash 2"
        assert client.cancel(queued.id).status == "done"
        assert [client.get(run.id).status for run in (answered, working)] == ["cancelled"] * 2
    assert sorted(run.id for run in told if run.status == "cancelled") == sorted(r.id for r in runs)


def test_a_request_can_lower_a_limit_but_not_raise_one(file):
    script = {"billing": [call("refund", order=1), "Done."]}
    team, _ = desk(script, store=file, limits={"model_calls": 9, "deadline": 60})
    with served(team) as server:
        for limits in ({"model_calls": 10}, {"deadline": None}, {"model_calls": None}):
            with pytest.raises(InputError, match="can only lower"):
                server.client.submit("invoice", limits=limits)
        run = server.client.run("invoice", limits={"model_calls": 1})
        assert run.status == "stopped"
        with pytest.raises(InputError, match="can only lower"):
            server.client.resume(run.id, limits={"model_calls": 10})
        assert server.client.resume(run.id, limits={"model_calls": 9}).answer == "Done."


def test_a_run_that_the_changed_team_cannot_carry_on_fails_with_the_reason(file):
    with served(desk({"billing": [ask_user("?")]}, store=file)[0]) as server:
        id = server.client.run("invoice").id
    with served(Team([Agent("other", "Else")], model=ScriptedModel([]), store=file)) as server:
        run = server.client.resume(id, "So")
        assert run.status == "failed" and "billing" in run.reason


def test_the_stream_is_the_journal_and_resumes_from_last_event_id(store):
    gate = Gate()
    team, _ = desk({"tech": gate}, store=store)
    with served(team) as server:
        id = server.client.submit("crash now", tokens=True).id
        path, live = f"/runs/{id}/events", []
        with server.http.stream("GET", path) as stream:
            assert stream.headers["content-type"].startswith("text/event-stream")
            for frame in frames(stream.iter_lines()):
                live.append(frame)
                if frame["event"] == "model_called":
                    gate.open()
        journal = [event.model_dump(mode="json", exclude_none=True) for event in team.events(id)]
        assert [frame["data"] for frame in live if "id" in frame] == journal
        assert "".join(f["data"]["text"] for f in live if "id" not in f) == "Re: crash now"

        rest = server.http.get(path, headers={"last-event-id": "3"})
        assert [frame["data"] for frame in frames(rest.iter_lines())] == journal[3:]
        for last, status in ((len(journal), 204), (len(journal) + 1, 422), ("x", 422)):
            assert server.http.get(path, headers={"last-event-id": str(last)}).status_code == status


def test_a_follower_that_falls_behind_misses_no_event(file, monkeypatch):
    monkeypatch.setattr(followers, "MAX_UNREAD_EVENTS", 2)
    plan = delegate(*[(f"t{n}", "tech", "x") for n in range(20)])
    team, _ = desk({"supervisor": [plan, "Done."], "tech": echo}, store=file, delay=0.02)
    with served(team) as server:
        id = server.client.submit("Go").id
        assert list(server.client.follow(id)) == team.events(id)


def test_two_servers_share_a_store(store):
    gate = Gate()
    (one, first), (two, second) = (desk({"tech": gate}, store=store) for _ in range(2))
    with served(one, concurrency=2) as a, served(two, concurrency=2) as b:
        ids = [a.client.submit(f"crash {n}").id for n in range(8)]
        until(lambda: len(first.seen) == len(second.seen) == 2)
        at_b = ids[int(second.seen[0].last[-1])]
        assert a.client.cancel(at_b).status == "cancelled"
        threading.Timer(0.1, gate.open).start()
        assert list(b.client.follow(ids[0]))[-1].status == "done"
        answers = [b.client.result(id).answer for id in ids]
    assert answers == [None if id == at_b else f"Re: crash {n}" for n, id in enumerate(ids)]
    assert sorted(gate.reached) == [f"crash {n}" for n in range(8)]


def test_a_server_outlives_the_loss_of_its_database_connection(postgres, monkeypatch):
    monkeypatch.setattr(chores, "RETRY_SECONDS", 0.05)
    gate, url = Gate(), postgres
    with served(desk({"tech": gate}, store=url)[0]) as server:
        run = server.client.submit("crash")
        until(lambda: gate.reached)
        with psycopg.connect(url, autocommit=True) as database:
            database.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
        gate.open()
        assert server.client.result(run.id).answer == "Re: crash"
        assert server.client.run("crash again").answer == "Re: crash again"


def test_files_go_in_and_come_out_as_attachments(store, tmp_path):
    page = "<script>alert(1)</script>"
    turns = [
        call("read_file", path="zäh len.txt"),
        call("write_file", path="a/b.html", content=page),
    ]
    team, model = desk(
        {"tech": [*turns, "Ok"]}, tech={"tools": "read_file, write_file"}, store=store
    )
    (tmp_path / "zäh len.txt").write_text("forty-two")
    with served(team) as server:
        run = server.client.run(f"crash {page}", files=tmp_path / "zäh len.txt")
        assert "forty-two" in model.seen[1].last
        assert server.client.read_file(run.id, "zäh len.txt") == b"forty-two"
        written = server.http.get(f"/runs/{run.id}/files/a/b.html")
        assert (written.text, written.headers["content-type"]) == (page, "application/octet-stream")
        assert written.headers["content-disposition"] == 'attachment; filename="b.html"'
        assert written.headers["x-content-type-options"] == "nosniff"
        assert server.http.get(f"/runs/{run.id}/files/%2E%2E/runs.sqlite").status_code == 404
        trace = server.http.get(f"/runs/{run.id}/trace")
        assert run.id in trace.text and page not in trace.text
        assert "sandbox" in trace.headers["content-security-policy"]


def test_old_uploads_expire_but_a_runs_files_stay(store, monkeypatch):
    team, _ = desk({"tech": echo}, store=store)
    with served(team) as server:
        ids = [
            server.http.post("/files", params={"name": name}, content=content).json()["id"]
            for name, content in (("used", "one"), ("copy", "one"), ("unused", "two"))
        ]
        run = server.http.post("/runs", json={"request": "crash", "files": ids[:1]}).json()
        server.client.result(run["id"])
    blobs = team._runner.store.blobs
    unused = blobs.path(hashlib.sha256(b"two").hexdigest())
    assert unused.exists()
    monkeypatch.setattr(uploading, "KEPT_SECONDS", 0)
    with served(team) as server:
        until(lambda: not unused.exists())
        assert server.client.read_file(run["id"], "used") == b"one"
        assert server.http.post("/runs", json={"request": "x", "files": ids[2:]}).status_code == 422


def test_deleting_a_run_spares_a_file_that_a_queued_run_needs(store):
    team, _ = desk({"tech": echo}, store=store)
    with served(team) as server:
        upload = server.http.post("/files?name=a.txt", content="one").json()["id"]
        body = {"request": "crash", "files": [upload]}
        first = server.client.result(server.http.post("/runs", json=body).json()["id"]).id
        later = server.http.post("/runs", json={**body, "at": TOMORROW.isoformat()}).json()["id"]
        until(lambda: team.delete(first))
        server.client.cancel(later)
        assert server.client.read_file(later, "a.txt") == b"one"
        until(lambda: team.delete(later))
        assert server.http.post("/runs", json=body).status_code == 422


def test_lists_page_backwards_and_include_what_waits(store):
    with served(desk({"tech": echo}, store=store)[0]) as server:
        ids = [server.client.run(f"crash {n}").id for n in range(3)]
        ids.append(server.client.submit("crash later", at=TOMORROW).id)
        latest = server.http.get("/runs", params={"last": 2}).json()
        assert [(run["id"], run["status"]) for run in latest] == [
            (ids[2], "done"),
            (ids[3], "queued"),
        ]
        earlier = server.http.get("/runs", params={"before": latest[0]["started"]}).json()
        assert [run["id"] for run in earlier] == ids[:2]


def test_it_describes_its_agents_and_routes(file):
    team, _ = desk({"legal": ["Signed."]}, store=file)
    with served(team) as server:
        team.add(Agent("legal", "Contracts", keywords="contract"))
        assert server.http.get("/agents").json()[2] == {"name": "legal", "description": "Contracts"}
        assert server.client.run("contract").answer == "Signed."
        assert "/runs/{id}/answers" in server.http.get("/openapi.json").json()["paths"]
        assert "static/console/main.js" in server.http.get("/").text


def test_metrics_count_what_happened_under_declared_names_only(file):
    team, _ = desk({"billing": [call("refund", order=1), call("made_up"), "Ok"]}, store=file)
    with served(team) as server:
        run = server.client.run("invoice")
        server.client.submit("invoice", at=TOMORROW)
        seen = measured(server)
    assert seen["retinue_runs_total", "done"] == seen["retinue_runs_queued",] == 1
    assert seen["retinue_model_calls_total", "billing", "replied"] == 3
    assert seen["retinue_tokens_total", "billing", "input"] == run.usage.input_tokens
    assert seen["retinue_tool_calls_total", "ok", "refund"] == 1
    assert "made_up" not in str(seen)

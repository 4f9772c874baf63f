"""The client, against a real server."""

import asyncio
import subprocess
import sys
import threading

import pytest
from desk import desk
from serving import Gate, echo, served, until

from retinue import Client, ConfigError, InputError, RetinueError, Server
from retinue.testing import ask_user
from scripts.services import free_port


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.sqlite"


def test_it_loads_neither_langgraph_nor_the_server():
    heavy = "{'langgraph', 'langchain_core', 'fastapi'}"
    code = f"import sys; from retinue import Client; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


async def test_many_callers_each_get_their_own_answer_through_a_small_queue(store):
    team, model = desk({"tech": echo}, store=store, delay=0.05)
    with served(team, concurrency=4, queue=6) as server:
        runs = await asyncio.gather(*(server.client.arun(f"crash {n}") for n in range(12)))
        assert [run.answer for run in runs] == [f"Re: crash {n}" for n in range(12)]
        assert server.client.get(runs[0].id) == team.get(runs[0].id) == runs[0]
        assert len(model.seen) == 12


def test_a_stream_has_tokens_and_a_later_one_goes_on_from_it(store):
    gate = Gate()
    team, _ = desk({"tech": [ask_user("Which\u2028one\x85?"), gate]}, store=store)
    with served(team) as server:
        events = list(server.client.stream("crash"))
        id = events[0].run
        assert events[-1].status == "needs_input"
        server.client.answer(id, "This", tokens=True)
        for event in server.client.follow(id, after=events[-1].seq):
            events.append(event)
            if event.type == "model_called":
                gate.open()
        assert [event for event in events if event.seq] == team.events(id)
        assert "".join(e.text for e in events if e.type == "token") == team.get(id).answer


def test_giving_up_on_a_stream_or_a_result_leaves_the_run_at_work(store):
    gate = Gate()
    with served(desk({"tech": gate}, store=store)[0]) as server:
        stream = server.client.stream("crash")
        id = next(stream).run
        stream.close()
        with pytest.raises(TimeoutError, match="still running"):
            server.client.result(id, timeout=0.05)
        gate.open()
        assert server.client.result(id).status == "done"


def test_a_program_can_end_with_a_stream_still_open(store):
    with served(desk({"tech": Gate()}, store=store)[0]) as server:
        code = f"from retinue import Client; s = Client({server.url!r}).stream('crash'); next(s)"
        subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


def test_a_submission_whose_answer_was_lost_starts_one_run(store):
    team, model = desk({"tech": echo}, store=store)
    server, lost = Server(team), []
    app = server._app

    async def losing_the_first_answer(scope, receive, send):
        async def as_a_gateway_would(message):
            if message.get("status") == 202 and not lost:
                lost.append(message)
                message = {**message, "status": 502}
            await send(message)

        await app(scope, receive, as_a_gateway_would)

    server._app = losing_the_first_answer
    with server.background() as url:
        assert [Client(url).run("crash")] == Client(url).runs()
    assert len(lost) == len(model.seen) == 1


def test_its_errors_name_the_cause_and_the_fix(store, tmp_path):
    with pytest.raises(ConfigError, match="is a URL"):
        Client("localhost:8000")
    with pytest.raises(RetinueError, match="retinue serve"):
        Client(f"http://127.0.0.1:{free_port()}", patience=0.1).get("r")
    gate = Gate()
    with served(desk({"tech": gate}, store=store)[0], concurrency=1, queue=1) as server:
        client = Client(server.url, patience=0)
        run = client.submit("crash")
        until(lambda: gate.reached)
        client.submit("crash")
        for kind, says, mistake in (
            (RetinueError, "queue is full", lambda: client.submit("crash")),
            (InputError, "no run 'a b\\?'", lambda: client.get("a b?")),
            (InputError, "no run", lambda: list(client.follow("nope"))),
            (InputError, "run.id", lambda: client.get(run)),
            (InputError, "Open: none", lambda: client.answer(run.id, "So")),
            (InputError, "no such file", lambda: client.submit("x", files=tmp_path / "no")),
            (InputError, "JSON", lambda: client.submit("x", context={"a": threading.Lock()})),
            (TypeError, "Did you mean thread", lambda: client.submit("x", thred="t")),
        ):
            with pytest.raises(kind, match=says):
                mistake()

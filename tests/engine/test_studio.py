"""The application under `langgraph dev`, through its API, with its blocking-call check on."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

from retinue.testing import ask_user, call, delegate, handoff
from scripts.services import free_port, wait_for_port


@pytest.fixture
def studio(retinue, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("RETINUE_STORE", str(tmp_path / "store"))
    retinue("init", "app")
    port = free_port()
    command = [
        Path(sys.executable).with_name("langgraph"),
        "dev",
        "--no-browser",
        "--no-reload",
        "--port",
        str(port),
    ]
    log = tmp_path / "studio.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=tmp_path / "app", stdout=output, stderr=output, start_new_session=True
        )
    url = f"http://127.0.0.1:{port}"
    try:
        wait_for_port(port, server)
        yield get_sync_client(url=url)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert "Blocking call" not in log.read_text()


def test_a_run_a_fan_out_and_a_clarification(studio, provider):
    assistant = studio.assistants.search(graph_id="desk")[0]["assistant_id"]
    assert {"auditor", "trader", "analyst", "technical", "care"} <= set(
        studio.assistants.get_subgraphs(assistant, recurse=True)
    )
    assert "auditor:model" in [
        node["id"] for node in studio.assistants.get_graph(assistant, xray=True)["nodes"]
    ]
    assert list(studio.assistants.get_schemas(assistant)["input_schema"]["properties"]) == [
        "messages",
        "customer",
        "notes",
    ]
    thread = studio.threads.create()["thread_id"]

    def say(text):
        return {"messages": [{"role": "user", "content": text}]}

    provider.script = {"auditor": [call("check_compliance", last=5), lambda request: request.last]}
    modes = ["messages-tuple", "debug", "updates", "values", "custom"]
    parts = list(
        studio.runs.stream(
            thread, "desk", input=say("Check compliance"), stream_mode=modes, stream_subgraphs=True
        )
    )
    assert "error" not in [part.event for part in parts]
    assert (
        "wash sale"
        in [part for part in parts if part.event == "values"][-1].data["messages"][-1]["content"]
    )

    provider.script = {
        "auditor": [handoff("supervisor")],
        "supervisor": [
            ask_user("About what?"),
            delegate(("t", "technical", "Look"), ("c", "care", "Help", ["t"])),
            "Both done.",
        ],
        "technical": [ask_user("Which phone?"), lambda request: f"A {request.last}"],
        "care": ["Sorry"],
    }
    output = studio.runs.wait(thread, "desk", input=say("An outage, and a complaint"))
    for question, answer in (("About what?", "The app"), ("Which phone?", "Pixel")):
        assert [asked["value"]["text"] for asked in output["__interrupt__"]] == [question]
        assert studio.threads.get_state(thread, subgraphs=True)["next"]
        output = studio.runs.wait(thread, "desk", command={"resume": answer})
    assert [message["type"] for message in output["messages"]] == ["human", "ai"] * 2
    assert output["messages"][-1]["content"] == "Both done."
    assert "A Pixel" in provider.requests[-1].last and len(provider.requests) == 9


def test_an_edit_regenerate_and_a_fork_inside_a_fan_out(studio, provider, retinue):
    thread = studio.threads.create()["thread_id"]

    def before(*nodes):
        history = studio.threads.get_history(thread, limit=100)
        return [each for each in history if each["next"] == [*nodes]][-1]["checkpoint"]

    def run(**options):
        last = studio.runs.wait(thread, "desk", **options)["messages"][-1]
        return last["content"], last["response_metadata"]

    def echo(request):
        return request.last

    ticket = call("open_ticket", summary="Late")
    provider.script = {
        "care": [ticket, "First.", ticket, echo, lambda request: str(request.messages)]
    }
    _, original = run(input={"messages": [("user", "A complaint")], "customer": "Ana"})
    assert "First." in retinue("trace", original["run"]).out

    answer, fork = run(checkpoint=before("care"))
    assert "ticket C1" in answer and fork["forked_from"] == original["run"]

    edited = studio.threads.update_state(thread, {"customer": "Bo"}, checkpoint=before("care"))
    assert "Bo" in run(checkpoint=edited["checkpoint"])[0]

    wrong = studio.threads.update_state(thread, {"agent": "nobody"}, checkpoint=before("care"))
    with pytest.raises(Exception, match="not in the team"):
        run(checkpoint=wrong["checkpoint"])
    provider.script = {"technical": ["Tech."]}
    edited = studio.threads.update_state(thread, {"agent": "technical"}, checkpoint=before("care"))
    assert run(checkpoint=edited["checkpoint"])[0] == "Tech."

    thread = studio.threads.create()["thread_id"]
    provider.script = {
        "supervisor": [delegate(("t", "technical", "Look"), ("c", "care", "Help")), echo, echo],
        "technical": ["One", "Two"],
        "care": [ticket, echo] * 2,
    }
    first = run(input={"messages": [("user", "An outage, and a complaint")]})[0]
    second = run(checkpoint=before("subtask", "subtask"))[0]
    assert "ticket C2" in first and second == first.replace("One", "Two")


def test_a_yes_that_the_server_queued_approves_nothing_that_was_asked_later(studio, provider):
    thread, is_queued = studio.threads.create()["thread_id"], threading.Event()

    def order(_):
        is_queued.wait(30)
        return call("place_order", symbol="CIRQ", side="buy", shares=10)

    def send(text):
        said = {"messages": [("user", text)]}
        return studio.runs.create(thread, "desk", input=said, multitask_strategy="enqueue")

    def last_message(run):
        return studio.runs.join(thread, run["run_id"])["messages"][-1]["content"]

    provider.script = {"trader": [order, "Bought."]}
    send("Buy 10 shares of CIRQ")
    queued = send("yes")
    is_queued.set()
    assert "q1: Approve place_order" in last_message(queued)
    assert last_message(send("yes")) == "Bought."

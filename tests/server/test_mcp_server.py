"""A team as an MCP server, through the real `mcp` client, with and without sessions."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack

import mcp
import pytest
from chatting import approve_in_inbox, mcp_client, sending, shop, shop_team, until_cancelled
from desk import forever
from mcp.types import ElicitResult
from serving import TOMORROW, served, until

both_eras = pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])

ACCEPT = {"accept": "application/json, text/event-stream"}
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}
TEAM = """
import asyncio, os
from pathlib import Path
from retinue import Agent, Team
from retinue.testing import ScriptedModel, call

print("importing")

def refund(amount: int) -> str:
    print("refunding", flush=True)
    os.system("echo from a child")
    return f"{amount} went back"

async def turn(seen):
    if "slowly" in seen.last:
        Path("began").touch()
        await asyncio.sleep(60)
    if seen.messages[-1].type == "tool" or "refund" not in seen.last:
        return f"I know that {'it went back' if 'went back' in seen.text else 'nothing happened'}."
    return call("refund", amount=500)

billing = Agent("billing", "Refunds", keywords="invoice", tools=[refund], approve="refund")
team = Team([billing], model=ScriptedModel(turn), store="runs.sqlite")
"""
COMMAND = ["-P", "-m", "retinue", "mcp", "--team", "shop:team"]


class Person:
    """Fills in each form with the next of these."""

    def __init__(self, *given):
        self.given, self.asked = [*given], []

    async def __call__(self, context, params):
        self.asked.append(params.message)
        if isinstance(given := self.given.pop(0), str):
            return ElicitResult(action=given)
        return ElicitResult(action="accept", content=given)


async def ask(client, request, thread=None, **more):
    arguments = {"request": request} | ({"thread": thread} if thread else {})
    return (await client.call_tool("ask", arguments, **more)).structured_content


def rpc(method, params, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


@both_eras
async def test_questions_and_approvals_go_to_the_person(store, mode):
    person, progress = Person({"approve": True}, {"answer": "Order 7"}), []

    async def hear(step, total, message):
        progress.append(message)

    with shop(store, approver="shop") as server:
        async with mcp_client(server.url, mode=mode, elicitation_callback=person) as client:
            (tool,) = (await client.list_tools()).tools
            assert tool.name == "ask" and "billing: Invoices and refunds" in tool.description
            first = await ask(client, "invoice refund", progress_callback=hear)
            second = await ask(client, "A complaint", first["thread"])
        assert (first["answer"], server.refunded) == ("Result: 500 went back", [500])
        assert "Order 7" in second["answer"] and "went back" in server.model.seen[-1].text
        assert person.asked == ['Approve refund with {"amount": 500}?', "Which order?"]
        assert progress == ["billing has the task", "billing calls refund"]


@both_eras
async def test_only_a_clear_yes_approves(file, mode):
    given = ["decline", {"approve": False, "reason": "Too much"}, "cancel", {}]
    with shop(file, approver="shop") as server:
        async with mcp_client(server.url, mode=mode, elicitation_callback=Person(*given)) as client:
            results = [await ask(client, "invoice refund") for _ in given]
        assert [each["status"] for each in results] == ["done", "done", *["needs_input"] * 2]
        assert "Too much" in results[1]["answer"] and server.refunded == []


@both_eras
@pytest.mark.parametrize("lacks", ["elicitation", "the right"])
async def test_otherwise_an_approval_waits_in_the_inbox(file, mode, lacks):
    approver, person = ("shop", None) if lacks == "elicitation" else ("manager", Person())
    with shop(file, approver=approver) as server:
        async with mcp_client(server.url, mode=mode, elicitation_callback=person) as client:
            first = await ask(client, "invoice refund")
            assert f"{server.url}/#/inbox" in first["answer"]
            assert (await ask(client, "yes", first["thread"]))["answer"] == "Re: yes"
            assert server.refunded == []
            server.manager = server if approver == "shop" else server.manager
            approve_in_inbox(server)
            assert "500 went back" in (await ask(client, "Any news?", first["thread"]))["answer"]


async def test_without_elicitation_the_next_call_answers_a_question(file):
    with shop(file) as server:
        async with mcp_client(server.url) as client, mcp_client(server.url, "other") as other:
            first = await ask(client, "invoice complaint")
            assert (first["status"], first["answer"]) == ("needs_input", "Which order?")
            assert (await ask(other, "invoice 9", first["thread"]))["run"] != first["run"]
            assert "complaint" not in server.model.seen[-1].text
            second = await ask(client, "Order 7", first["thread"])
            assert (second["run"], second["status"]) == (first["run"], "done")


async def test_a_forged_request_state_gives_no_right_and_no_other_tokens_run(file):
    with shop(file) as server:
        run = server.client.run("invoice refund")
        forged = {
            "request_state": json.dumps({"run": run.id}),
            "input_responses": {"q1": ElicitResult(action="accept", content={"approve": True})},
        }
        for token, words in (("shop", "RETINUE_APPROVERS"), ("other", "There is no run")):
            async with mcp_client(server.url, token) as client:
                result = await client.call_tool("ask", {"request": "Go"}, **forged)
                assert result.is_error and words in result.content[0].text
        assert server.refunded == []


def test_a_session_is_its_tokens_alone_and_a_lost_connection_cancels_its_call(file):
    with shop(file, forever) as server:
        opened = server.http.post("/mcp", json=rpc("initialize", HELLO), headers=ACCEPT)
        session = ACCEPT | {"mcp-session-id": opened.headers["mcp-session-id"]}
        for method in ("POST", "GET", "DELETE"):
            stolen = server.other.http.request(
                method, "/mcp", json=rpc("ping", {}), headers=session
            )
            assert stolen.status_code == 404
        assert server.http.post("/mcp", headers={"authorization": ""}).status_code == 401
        assert server.http.post("/mcp", content=iter([b"x" * 5_000_000])).status_code == 413
        call = rpc("tools/call", {"name": "ask", "arguments": {"request": "invoice"}}, 2)
        with sending(server, "/mcp", call, session):
            until(lambda: server.model.seen)
        until_cancelled(server)


@both_eras
async def test_limits_apply_and_cancelling_a_call_cancels_its_run(file, mode):
    with shop(file, forever, server={"readers": 2, "rate": "1/h"}) as server:
        async with mcp_client(server.url, mode=mode) as client:
            calling = asyncio.create_task(ask(client, "invoice"))
            await asyncio.to_thread(until, lambda: server.model.seen)
            calling.cancel()
            await asyncio.to_thread(until_cancelled, server)
            for arguments, words in (({"request": "invoice"}, "rate"), ({"text": "x"}, "request")):
                result = await client.call_tool("ask", arguments)
                assert result.is_error and words in result.content[0].text


async def test_a_server_that_stops_says_so_and_keeps_the_run(file):
    with ExitStack() as serving:
        server = serving.enter_context(shop(file, forever))
        async with mcp_client(server.url, mode="legacy") as client:
            calling = asyncio.create_task(client.call_tool("ask", {"request": "invoice"}))
            await asyncio.to_thread(until, lambda: server.model.seen)
            await asyncio.to_thread(serving.close)
            assert "The server is stopping" in (await calling).content[0].text
    assert [run.status for run in server.team.runs()] == ["running"]


@both_eras
async def test_on_stdio_it_holds_a_conversation_and_leaves_other_jobs_alone(tmp_path, file, mode):
    (tmp_path / "shop.py").write_text(TEAM)
    with served(shop_team(file)[0]) as server:
        waiting = server.client.submit("invoice", at=TOMORROW)
    with sqlite3.connect(file) as database:
        database.execute("UPDATE queue SET due = 0")
    command = mcp.StdioServerParameters(
        command=sys.executable, args=COMMAND, cwd=tmp_path, env=dict(os.environ)
    )
    person = Person({"approve": True})
    async with mcp.Client(command, mode=mode, elicitation_callback=person) as client:
        first = await ask(client, "invoice refund")
        second = await ask(client, "What happened?", first["thread"])
    assert first["answer"] == second["answer"] == "I know that it went back."
    assert len(person.asked) == 1
    assert waiting.id not in [run.id for run in shop_team(file)[0].runs()]


@pytest.mark.parametrize("end", ["closes stdin", "sends SIGTERM"])
def test_stdout_has_only_the_protocol_and_no_run_outlives_the_client(tmp_path, file, end):
    (tmp_path / "shop.py").write_text(TEAM.replace(', approve="refund"', ""))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, *COMMAND], cwd=tmp_path, text=True, **pipes) as process:

        def send(message):
            print(json.dumps(message), file=process.stdin, flush=True)

        def call(request, id):
            send(rpc("tools/call", {"name": "ask", "arguments": {"request": request}}, id))

        send(rpc("initialize", HELLO))
        assert json.loads(process.stdout.readline())["id"] == 1
        send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        call("invoice refund", 2)
        assert json.loads(process.stdout.readline())["id"] == 2
        call("invoice slowly", 3)
        until((tmp_path / "began").exists)
        process.stdin.close() if end == "closes stdin" else process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
        assert all(json.loads(line)["jsonrpc"] for line in process.stdout)
        assert process.stderr.read().splitlines() == ["importing", "refunding", "from a child"]
    assert [run.status for run in shop_team(file)[0].runs()] == ["done", "cancelled"]

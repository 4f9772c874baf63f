"""What the MCP specification lets a server offer and send."""

import asyncio
import json
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from desk import desk
from test_mcp import STDIO, told

from retinue.testing import call, delegate, handoff

OLDER = str(Path(__file__).with_name("mcp_older_server.py"))
SERVERS = {name: {"command": sys.executable, "args": [OLDER, name]} for name in ("shop", "wiki")}


def using(tools, *turns, mcp=SERVERS, **billing):
    return desk({"billing": list(turns)}, billing={"tools": tools, **billing}, mcp=mcp)


@contextmanager
def serving(handler):
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield {"shop": {"url": f"http://127.0.0.1:{server.server_port}/mcp"}}
        finally:
            server.shutdown()


def test_every_schema_is_one_that_a_provider_takes():
    team, model = using("mcp:shop", call("find", id=1), "Ok.")
    team.run("invoice")
    schemas = model.seen[0].tools
    assert schemas["search"] == {"type": "object", "properties": {}}
    assert "title" in schemas["find"]["$defs"]
    assert "anyOf" not in schemas["find"] and told(model) == ["(no output)"]
    assert schemas["find"]["properties"] == {
        "id": {"type": "integer"},
        "tags": {"type": "array", "items": {}},
    }


def test_tools_of_one_name_are_all_offered():
    team, model = using("mcp:shop, mcp:wiki/search, mcp:wiki/s*ch", "Ok.")
    team.run("invoice")
    spelled_alike = [name for name in model.seen[0].tools if "a_b" in name]
    names = ["shop_search", "wiki_search", "shop_handoff", *spelled_alike]
    team, model = using("mcp:shop, mcp:wiki/search", *map(call, names), "Ok.")
    team.run("invoice")
    assert told(model) == ["found in shop", "found in wiki", "the server's", "dot", "underscore"]


@pytest.mark.parametrize(
    ("approve", "tools", "name", "status"),
    [
        ("search", "mcp:shop, mcp:wiki", "wiki_search", "needs_input"),
        ("wiki_search", "mcp:shop, mcp:wiki", "shop_search", "done"),
        ("wiki_search", "mcp:wiki", "search", "needs_input"),
    ],
)
def test_a_rule_holds_under_each_of_a_tools_names_and_replays(approve, tools, name, status):
    team, _ = using(tools, call(name), "Ok.", approve=approve)
    run = team.run("invoice")
    assert run.status == status and team.replay(run.id) is None


def test_a_created_agent_and_one_that_knows_the_tool_by_another_name_get_past_no_rule():
    create = call("add_agent", name="x", description="x", instructions="x", tools=["shop_search"])
    script = {
        "billing": [[create, delegate(("a", "x", "Look"))], handoff("tech")],
        "x": [call("shop_search"), "Refused."],
        "tech": [call("search"), lambda seen: seen.last],
    }
    billing = {"tools": "mcp:shop, mcp:wiki, add_agent", "approve": "search"}
    team, _ = desk(script, billing=billing, tech={"tools": "mcp:shop"}, mcp=SERVERS)
    assert "refused this call earlier" in team.resume(team.run("invoice").id, "no").answer


def test_an_approval_for_one_servers_tool_does_not_run_anothers(tmp_path):
    def team(away, *turns):
        mcp = SERVERS | {away: {"command": "no-such-program"}}
        billing = {"tools": "mcp:shop, mcp:wiki", "approve": "search"}
        return desk({"billing": list(turns)}, billing=billing, mcp=mcp, store=tmp_path)[0]

    run = team("wiki", call("search")).run("invoice")
    answer = team("shop", lambda seen: seen.last).resume(run.id, "yes").answer
    assert "approved for another server's tool" in answer


def test_a_tool_under_approve_that_is_withdrawn_costs_no_other():
    team, model = using("mcp:shop", call("unlock"), call("search"), "Ok.", approve="unlock")
    team.resume(team.run("invoice").id, "yes")
    assert told(model)[-1] == "found in shop" and "search" in model.seen[-1].tools


@pytest.mark.parametrize("status", [400, 404])
def test_a_session_that_the_server_has_forgotten_is_opened_again(status):
    sessions, called = [], []

    class Forgetful(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            method, result = asked["method"], {"tools": [{"name": "pay", "inputSchema": {}}]}
            if method == "initialize":
                sessions.append(str(len(called)))
                about = {"capabilities": {}, "serverInfo": {"name": "shop", "version": "1"}}
                result = {"protocolVersion": "2025-06-18", **about}
            elif self.headers["Mcp-Session-Id"] not in sessions:
                return self.send_error(status, "No valid session ID provided")
            elif method == "tools/call":
                called.append(asked["params"]["arguments"])
                result = {"content": [{"type": "text", "text": "paid"}]}
            self.send_response(200 if "id" in asked else 202)
            self.send_header("Content-Type", "application/json")
            self.send_header("Mcp-Session-Id", sessions[-1])
            self.end_headers()
            reply = {"jsonrpc": "2.0", "id": asked.get("id"), "result": result}
            return self.wfile.write(json.dumps(reply).encode())

    with serving(Forgetful) as mcp:
        turns = call("pay", n=1), lambda _: sessions.clear() or call("pay", n=2), "Ok."
        team, model = using("mcp:shop", *turns, mcp=mcp)
        team.run("invoice")
    assert (told(model), called) == (["paid", "paid"], [{"n": 1}, {"n": 2}])


def test_each_kind_of_result_is_shown():
    team, model = using(
        "mcp:shop", *map(call, ["data", "summary", "both", "link", "notes", "sound"]), "Ok."
    )
    team.run("invoice")
    assert told(model) == [
        '{"rows": 3}',
        'Found some.\n{"rows": 3}',
        '{\n"rows": 3}',
        "[A link to a resource: Q3, file:///q3.csv]",
        "Hi.",
        "[Content that a model cannot be shown: audio/wav, 12 bytes]",
    ]


def test_an_error_that_speaks_of_a_session_restarts_nothing():
    team, model = using("mcp:shop", *map(call, ["process", "expired", "process"]), "Ok.")
    team.run("invoice")
    before, error, after = told(model)
    assert before == after and error.endswith("Your shop session has expired")


def test_a_servers_instructions_are_in_the_prompt_of_an_agent_that_uses_it():
    team, model = using("mcp:shop", "Ok.")
    team.run("invoice")
    assert "Search shop first." in model.seen[0].text and "wiki" not in model.seen[0].text


@pytest.mark.parametrize("mcp", [SERVERS, STDIO], ids=["notified", "subscribed"])
def test_a_change_of_tools_takes_effect_within_the_run(mcp):
    async def turn(seen):
        made = [each["name"] for m in seen.messages for each in getattr(m, "tool_calls", ())]
        if "unlocked" in made:
            return "Ok."
        if "unlocked" in seen.tools or not made:
            return call("unlocked" if made else "unlock")
        await asyncio.sleep(0.1)  # the notice may arrive after the result
        return call("wait", turn=len(made))

    team, model = desk({"billing": turn}, billing={"tools": "mcp:shop"}, mcp=mcp)
    assert team.run("invoice").answer == "Ok."
    assert {"unlock", "unlocked"} & {*model.seen[-1].tools} == {"unlocked"}


def test_a_401_names_the_credentials():
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(401)

    with serving(Refusing) as mcp:
        team, model = using("mcp:shop", "Ok.", mcp=mcp)
        team.run("invoice")
    assert "refused the credentials (HTTP 401). Check its `headers`" in model.seen[0].last

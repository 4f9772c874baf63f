"""Tools from a real MCP server, which is killed in mid-run."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from desk import desk, statuses

from retinue import ConfigError, Team
from retinue.testing import ScriptedModel, call, delegate
from scripts.services import free_port, wait_for_port

SERVER = str(Path(__file__).with_name("mcp_server.py"))
STDIO = {"shop": {"command": sys.executable, "args": [SERVER]}}


def told(model):
    return [seen.last for seen in model.seen[1:]]


def test_one_session_serves_every_call_and_run_and_is_reopened_after_a_crash():
    first = [call("process"), call("add", a=2, b=3), call("add", a="x"), "Done."]
    second = [call("process"), call("die"), call("process"), "Done."]
    team, model = desk({"billing": first + second}, billing={"tools": "mcp:shop"}, mcp=STDIO)
    assert team.run("invoice").status == asyncio.run(team.arun("invoice")).status == "done"
    process, total, error, _, same_process, outage, new_process = told(model)
    assert (total, same_process) == ("5", process) and error.startswith("Error")
    assert "out of reach" in outage and "may or may not" in outage
    assert new_process.isdigit() and new_process != process


def test_the_team_file_gives_each_agent_an_allow_list_and_the_server_no_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "short")
    monkeypatch.setenv("WORD", "hello")
    (tmp_path / "server.py").write_text(Path(SERVER).read_text())
    (tmp_path / "team.yaml").write_text(f"""
mcp:
  shop: {{command: {sys.executable}, args: server.py, env: {{GREETING: "${{WORD}}"}}}}
agents:
  - {{name: tech, description: Bugs, keywords: crash, tools: [mcp:shop/add, mcp:shop/env*]}}
""")
    model = ScriptedModel([call("environment"), call("die"), "Done."])
    Team.from_file(tmp_path / "team.yaml", model=model).run("crash")
    assert list(model.seen[0].tools) == ["add", "environment", "handoff", "ask_user"]
    assert told(model)[0] == "hello None" and "no tool named 'die'" in told(model)[1]


def test_over_http_an_outage_is_a_tool_error_and_the_next_call_reconnects(caplog):
    caplog.set_level("INFO")
    port, servers = free_port(), []

    def start(turn):
        servers.append(
            subprocess.Popen([sys.executable, SERVER, str(port)], stderr=subprocess.DEVNULL)
        )
        wait_for_port(port, servers[-1])
        return turn

    add = call("add", a=1, b=1)
    turns = [add, call("die"), add, lambda _: asyncio.to_thread(start, add), "Done."]
    mcp = {"shop": {"url": f"http://127.0.0.1:{port}/mcp?key=in-the-address"}}
    team, model = desk({"billing": turns}, billing={"tools": "mcp:shop"}, mcp=mcp)
    try:
        start(None)
        assert team.run("invoice").status == "done"
    finally:
        for server in servers:
            server.kill()
            server.wait()
    before, killed, down, after = told(model)
    assert before == after == "2" and "out of reach" in killed and "out of reach" in down
    assert "HTTP Request" in caplog.text and "in-the-address" not in caplog.text


def test_a_server_that_does_not_start_does_not_stop_the_team():
    team, model = desk(
        {"billing": ["Without it."]},
        billing={"tools": "mcp:shop"},
        mcp={"shop": {"command": "no-such-program"}},
    )
    assert team.run("invoice").answer == "Without it."
    assert "mcp:shop/* is unavailable" in model.seen[0].last


def test_a_created_agents_call_is_approved_after_a_restart(tmp_path):
    def team(script):
        return desk(
            script,
            billing={"tools": ["mcp:shop", "add_agent"], "approve": "add"},
            mcp=STDIO,
            store=tmp_path,
        )

    create = call("add_agent", name="x", description="x", instructions="x", tools=["add"])
    run = team({"billing": [[create, delegate(("a", "x", "Add"))]], "x": [call("add", a=4, b=4)]})[
        0
    ].run("invoice")
    later, model = team({"x": ["X"], "billing": ["Done."]})
    assert statuses(later.resume(run.id, "yes")) == {"a": "done"}
    assert model.seen[0].last == "8" and "die" not in model.seen[0].tools


def test_a_misspelled_approval_leaves_no_tool_unguarded():
    team, model = desk(
        {"billing": ["Ok."]}, billing={"tools": "mcp:shop", "approve": "dye"}, mcp=STDIO
    )
    team.run("invoice")
    assert "die" not in model.seen[0].tools and "Did you mean die" in model.seen[0].last


def test_a_list_that_is_written_as_text_gets_past_no_rule():
    billing = {"tools": "mcp:shop", "approve": {"mail": "to == all"}}
    team, _ = desk({"billing": [call("mail", to='["all"]')]}, billing=billing, mcp=STDIO)
    assert team.run("invoice").status == "needs_input"


def test_an_unknown_server_is_refused_when_the_team_is_built():
    with pytest.raises(ConfigError, match="Did you mean shop"):
        desk({}, billing={"tools": "mcp:shp"}, mcp=STDIO)

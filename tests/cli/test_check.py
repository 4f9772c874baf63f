"""`retinue check` finds what would otherwise go wrong in the middle of a run."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest
from desk import desk
from provider import Refusal

from retinue.cli import probes
from retinue.core.threads import wait_for
from scripts.services import free_port

SHOP = {
    "command": sys.executable,
    "args": [str(Path(__file__).parents[1] / "toolkit/mcp_server.py")],
}
SILENT = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(100)"


def write_team(folder, *agents, **keys):
    listed = [{"name": f"a{n}", "description": "x", **agent} for n, agent in enumerate(agents)]
    (folder / "team.yaml").write_text(json.dumps({"agents": listed, **keys}))


def verdicts(done):
    lines = (line.split(None, 1) for line in done.out.rpartition("\n\n")[2].splitlines())
    return {said.partition(": ")[0]: f"{mark} {said.partition(': ')[2]}" for mark, said in lines}


def test_a_sound_team_passes_on_one_small_call_and_leaves_no_store(retinue, provider, tmp_path):
    write_team(tmp_path, {"tools": ["exec_python", "mcp:shop/add"]}, {}, mcp={"shop": SHOP})
    provider.script = lambda _: "OK"
    done = retinue("check")
    assert (done.status, [*verdicts(done)]) == (
        0,
        ["model openai:test-model", "store", "sandbox", "MCP server shop"],
    )
    assert [request.size < 500 for request in provider.requests] == [True]
    assert not (tmp_path / "home").exists()


def test_every_problem_is_told_at_once_with_its_fix_and_no_secret(retinue, provider, tmp_path):
    closed = f"127.0.0.1:{free_port()}"
    write_team(
        tmp_path,
        {"model": "openai:retired", "tools": ["mcp:shop/ad", "mcp:gone"]},
        {"model": {"model": "openai:keyless", "api_key_env": "NO_SUCH_KEY"}},
        {"model": {"model": "openai:down", "base_url": f"http://{closed}/v1"}},
        {"model": "openai:quoting", "tools": "exec_python"},
        mcp={"shop": SHOP, "gone": {"command": "no-such-program"}},
        store=f"postgresql://me:hunter2-of-mine@{closed}/runs",
        python={"sandbox": "monty", "environment": sys.prefix},
    )
    refusals = {
        "test-model": Refusal(401, f"Incorrect key {provider.key}"),
        "retired": Refusal(404, "No such model", "model_not_found"),
        "quoting": Refusal(400, f"Odd header {provider.key}"),
    }
    provider.script = lambda request: refusals[request.body["model"]]
    done = retinue("check")
    fixes = {
        "model openai:test-model": "Check OPENAI_API_KEY",
        "model openai:retired": "Name another",
        "model openai:keyless": "Set NO_SUCH_KEY",
        "model openai:down": "Check its base_url",
        "model openai:quoting": "Odd header",
        "store": "RETINUE_STORE",
        "sandbox": "apt install bubblewrap",
        "MCP server gone": "Check its command",
        "tools of a0": "Did you mean add?",
    }
    found = {name: said for name, said in verdicts(done).items() if said.startswith("PROBLEM")}
    assert (done.status, found.keys()) == (2, fixes.keys())
    assert [name for name, fix in fixes.items() if fix not in found[name]] == []
    assert provider.key not in done.out + done.err and "hunter2" not in done.out + done.err


def test_a_silent_server_is_given_up_on_and_ended(retinue, tmp_path):
    silent = {"command": sys.executable, "args": ["-c", SILENT]}
    write_team(tmp_path, {"tools": "mcp:m"}, mcp={"m": silent}, model="openai:gpt-5")
    assert "no answer in 3 s" in verdicts(retinue("check", "--timeout", 3))["MCP server m"]
    if (tmp_path / "pid").exists():  # a slow machine may not have got as far as starting it
        with pytest.raises(ProcessLookupError):
            os.kill(int((tmp_path / "pid").read_text()), 0)


def test_the_embedded_model_is_not_downloaded_and_a_bad_store_hides_nothing(
    retinue, tmp_path, monkeypatch
):
    monkeypatch.setenv("RETINUE_CACHE", str(tmp_path / "cache"))
    write_team(tmp_path, {}, store="mysql://localhost/runs")
    found = verdicts(retinue("check"))
    assert found["model local"].startswith("warning The first run will download it (6 GB)")
    assert "mysql:// is no store" in found["store"] and not (tmp_path / "cache/models").exists()


def test_temporal_is_tried_for_a_team_on_workers(retinue, provider, cluster, tmp_path, monkeypatch):
    write_team(tmp_path, {})
    provider.script = lambda seen: "OK"
    assert verdicts(retinue("check"))["Temporal"] == "ok It answers."
    with socket.socket() as closed:  # it holds the port, and does not listen
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{closed.getsockname()[1]}")
        done = retinue("check")
    assert done.status == 2 and "TEMPORAL_ADDRESS" in verdicts(done)["Temporal"]


def test_the_file_alone_can_be_checked_with_no_key_or_store(retinue, tmp_path):
    keys = {"model": "openai:gpt-5", "store": "${UNSET_URL}", "mcp": {"m": {"command": "none"}}}
    write_team(tmp_path, {"tools": "mcp:m"}, **keys)
    assert retinue("check", "--file-only").status == 0
    write_team(tmp_path, {"tools": "mcp:n"}, **keys)
    assert retinue("check", "--file-only").status == 2


def test_it_says_when_it_has_found_no_team(retinue):
    assert "no team.yaml" in retinue("check", "--file-only").err


def test_it_warns_of_a_tool_whose_extra_is_missing(monkeypatch):
    monkeypatch.setattr(probes, "find_spec", lambda module: module != "duckdb")
    team, _ = desk([], billing={"tools": ["sql", "chart"]})
    warnings = [r for r in wait_for(probes.probe_team(team._runner, 30)) if r.level == "warning"]
    assert [(each.subject, "[data]" in each.text) for each in warnings] == [("tool sql", True)]

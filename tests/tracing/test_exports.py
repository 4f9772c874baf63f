"""LangSmith and OpenTelemetry, against a collector on loopback."""

import json
import os
import subprocess
import sys
import threading
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import StatusCode

from retinue.core import events
from retinue.testing import call, delegate
from retinue.tracing.spans import Spans

TEAM = 'agents: [{name: billing, description: Refunds, tools: "shop:refund"}]\n'
SHOP = """
import os
from langchain_core.tools import tool

@tool
def refund(order: str) -> str:
    "Refund."
    return "RESULT " + os.environ["OPENAI_API_KEY"]
"""


class Collector(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append((self.path, self.headers["Content-Type"], body))
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Collector)
    server.posts, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def exported(retinue, provider, collector, tmp_path, monkeypatch):
    """Runs a team with these variables set, and returns what the collector got.

    `content` is the team's setting, and `holds` is whether content should arrive.
    """
    server, url = collector, collector.url

    def run(content=None, holds=False, **variables):
        setting = "" if content is None else f"tracing: {{content: {content}}}"
        (tmp_path / "team.yaml").write_text(TEAM + setting)
        (tmp_path / "shop.py").write_text(SHOP)
        provider.script = {
            "supervisor": [delegate(("a", "billing", "BRIEF")), "ANSWER"],
            "billing": [call("refund", order="ORDER"), "B"],
        }
        monkeypatch.delenv("LANGSMITH_TRACING")
        for name, value in {
            "LANGSMITH_ENDPOINT": "{url}",
            "LANGSMITH_API_KEY": "x",
            **variables,
        }.items():
            monkeypatch.setenv(name, value.format(url=url))
        assert retinue("run", "--id", "r9", "REQUEST").status == 0
        everything = b"".join(body for *_, body in server.posts)
        assert provider.key.encode() not in everything
        said = [
            word.encode() in everything
            for word in ("REQUEST", "BRIEF", "ORDER", "RESULT", "ANSWER")
        ]
        assert said == [holds] * 5
        return server.posts

    return run


def test_both_are_off_by_default(exported):
    assert exported() == []


def test_an_old_variable_does_not_outrank_the_switch(exported):
    assert exported(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="true") == []


@pytest.mark.parametrize(
    ("content", "variable"), [(None, "true"), (True, "false"), (False, "true")]
)
def test_the_variable_asks_for_content_and_any_no_wins(exported, content, variable):
    asked = {"OTEL_EXPORTER_OTLP_ENDPOINT": "{url}", "RETINUE_TRACE_CONTENT": variable}
    assert exported(content, content is None, **asked)


@pytest.mark.parametrize(
    ("content", "mode", "holds"),
    [
        (None, "SPAN_ONLY", True),
        (None, "true", True),
        (None, "EVENT_ONLY", False),
        (True, "NO_CONTENT", False),
    ],
)
def test_the_genai_content_switch_is_obeyed(exported, content, mode, holds):
    switch = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": mode}
    assert exported(content, holds, OTEL_EXPORTER_OTLP_ENDPOINT="{url}", **switch)


@pytest.mark.parametrize(
    "off",
    [
        {"OTEL_SDK_DISABLED": "TRUE"},
        {"OTEL_TRACES_EXPORTER": "none"},
        {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"},
    ],
)
def test_opentelemetry_sends_nothing_where_its_variables_say_so(exported, off):
    assert exported(OTEL_EXPORTER_OTLP_ENDPOINT="{url}", **off) == []


def test_the_endpoint_for_traces_is_used_as_it_is_and_the_service_has_its_name(exported):
    ((path, _, body),) = exported(
        OTEL_EXPORTER_OTLP_ENDPOINT="{url}/all",
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="{url}/spans",
        OTEL_SERVICE_NAME="help-desk",
        OTEL_BSP_MAX_QUEUE_SIZE="100",
    )
    (batch,) = ExportTraceServiceRequest.FromString(body).resource_spans
    about = {a.key: a.value.string_value for a in batch.resource.attributes}
    assert (path, about["service.name"]) == ("/spans", "help-desk")


@pytest.mark.parametrize("content", [None, False])
def test_langsmith_gets_one_nested_trace(exported, content):
    runs = {}
    for _, kind, body in exported(content, content is None, LANGSMITH_TRACING="true"):
        for part in message_from_bytes(
            f"Content-Type: {kind}\r\n\r\n".encode() + body
        ).get_payload():
            _, id, *field = part.get_param("name", header="content-disposition").split(".")
            value = json.loads(part.get_payload(decode=True))
            runs.setdefault(id, {}).update({field[0]: value} if field else value)
    (root,) = [run for run in runs.values() if not run.get("parent_run_id")]
    assert {run["trace_id"] for run in runs.values()} == {root["id"]}
    assert root["extra"]["metadata"]["retinue_run"] == "r9"
    kinds = {(run["run_type"], run["name"]) for run in runs.values()}
    assert {
        ("llm", "supervisor"),
        ("chain", "billing"),
        ("llm", "billing"),
        ("tool", "refund"),
    } <= kinds


@pytest.mark.parametrize("content", [True, None])
def test_opentelemetry_gets_spans_in_the_genai_conventions(exported, provider, content):
    posts = exported(content, bool(content), OTEL_EXPORTER_OTLP_ENDPOINT="{url}")
    batches = [
        batch
        for *_, body in posts
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans
    ]
    spans = {
        span.span_id: span
        for batch in batches
        for scope in batch.scope_spans
        for span in scope.spans
    }
    assert {
        (spans[s.parent_span_id].name if s.parent_span_id else None, s.name) for s in spans.values()
    } == {
        (None, "invoke_workflow retinue"),
        ("invoke_workflow retinue", "invoke_agent supervisor"),
        ("invoke_agent supervisor", "chat test-model"),
        ("invoke_agent supervisor", "invoke_agent billing"),
        ("invoke_agent billing", "chat test-model"),
        ("invoke_agent billing", "execute_tool refund"),
    }
    read = [
        a.value.int_value
        for s in spans.values()
        for a in s.attributes
        if a.key == "gen_ai.usage.input_tokens"
    ]
    assert sum(read) == provider.tokens[0] and len({span.trace_id for span in spans.values()}) == 1


def test_the_console_gets_whole_prompts_under_a_model_objects_whole_name(provider):
    provider.script = {"billing": [call("refund", order=1), "Ok."]}
    program = (
        "from desk import wired; from langchain_openai import ChatOpenAI\n"
        "wired(model=ChatOpenAI(model='qwen3:8b'), tracing={'content': True}).run('My invoice')"
    )
    variables = {"OTEL_TRACES_EXPORTER": "console", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True
    ).stderr
    spans = json.loads("[" + printed.replace("}\n{", "},{") + "]")
    _, second = (span["attributes"] for span in spans if span["name"] == "chat qwen3:8b")
    assert second["gen_ai.provider.name"] == "openai"
    assert "My invoice" in second["gen_ai.input.messages"]


@pytest.mark.parametrize("status", ["done", "needs_input", "partial", "failed"])
def test_a_run_that_lacks_work_has_an_error_span(status):
    listener = Spans(None, content=False)
    span = listener._open[()] = TracerProvider().get_tracer("test").start_span("run")
    listener(events.RunEnded.model_construct(status=status, time=1.0))
    assert (span.status.status_code == StatusCode.ERROR) == (status in ("partial", "failed"))


SCRIPTED = """
import sys
import langsmith
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers import LangChainTracer
from langchain_core.tracers.context import tracing_v2_enabled
from langchain_core.tracers.langchain import wait_for_all_tracers
from retinue import Agent, Team
from retinue.core.services import Tracing
from retinue.testing import ScriptedModel, call
from retinue.tracing.exports import langsmith_settings

def refund(order: str) -> str:
    "PRIVATE description."
    raise ValueError("PRIVATE error of a tool")

def run():
    turns = [call("refund", order="PRIVATE order"), ConnectionError("PRIVATE error"), "PRIVATE end"]
    agent = Agent("billing", "Money", instructions="PRIVATE rules", tools=[refund], keywords="bill")
    team = Team([agent], model=ScriptedModel(turns), tracing={"content": sys.argv[1] == "on"})
    assert team.run("PRIVATE bill", on_event=id, tokens=True).status == "done"

def fail(settings):
    with langsmith_settings(settings, lambda text: text.replace("PRIVATE", "[gone]")):
        try:
            ScriptedModel([ConnectionError("bad key PRIVATE")]).invoke("Hello")
        except ConnectionError:
            pass

def hosted(settings):
    RunnableLambda(lambda _: fail(settings)).invoke(1, {"callbacks": [LangChainTracer()]})
"""


@pytest.fixture
def sent(collector, tmp_path):
    """Runs this code after `SCRIPTED`, and returns all that LangSmith got."""

    def run(code, content="off", **variables):
        settings = {"LANGSMITH_ENDPOINT": collector.url, "LANGSMITH_API_KEY": "x", **variables}
        (script := tmp_path / "script.py").write_text(f"{SCRIPTED}\n{code}\nwait_for_all_tracers()")
        subprocess.run([sys.executable, script, content], env=os.environ | settings, check=True)
        return b"".join(body for *_, body in collector.posts).decode()

    return run


ON = {"LANGSMITH_TRACING": "true"}
OLD = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "true"}
WAYS = {
    "the variable": ("run()", ON),
    "inside a traced function": ("langsmith.traceable(run)()", ON),
    "a tracer": ("with tracing_v2_enabled() as t: run()\nassert t.latest_run", OLD),
    "a context": ("with langsmith.tracing_context(enabled=True): run()", OLD),
}


@pytest.mark.parametrize("way", WAYS)
def test_with_content_off_none_goes_in_parameters_errors_or_tokens(sent, way):
    code, variables = WAYS[way]
    got = sent(code, **variables)
    assert "PRIVATE" not in got
    assert all(kept in got for kept in ("ConnectionError", "retinue_agent", "refund"))


def test_a_users_own_tracer_works_whatever_the_variables_say(sent):
    got = sent(WAYS["a tracer"][0], "on", **OLD)
    assert "PRIVATE end" in got and "situation" not in got


def test_the_callers_project_and_metadata_are_kept(sent):
    code = "with langsmith.tracing_context(project_name='Ours', metadata={'build': 'b7'}): run()"
    got = sent(code, **ON)
    assert '"session_name":"Ours"' in got and '"build":"b7"' in got


@pytest.mark.parametrize(("code", "variables"), [("fail", ON), ("hosted", OLD)])
def test_secrets_are_taken_out_of_a_models_error(sent, code, variables):
    got = sent(f"{code}(Tracing())", **variables)
    assert "bad key [gone]" in got and "bad key PRIVATE" not in got


HOSTED = """
import asyncio, sys
from langchain_core.tracers.langchain import wait_for_all_tracers
from desk import desk
from retinue.testing import call

turns = [call("refund", order=424242), "ANSWER"] * 2
team, _ = desk({"billing": turns}, tracing={"content": sys.argv[1] == "True"})
team.graph.invoke({"messages": "invoice REQUEST"})
asyncio.run(team.graph.ainvoke({"messages": "invoice REQUEST"}))
wait_for_all_tracers()
"""


@pytest.mark.parametrize(
    ("switch", "content", "sent"),
    [("true", True, (True, True)), ("true", False, (True, False)), ("false", True, (False, False))],
)
def test_the_settings_hold_for_the_teams_graph_too(collector, request, switch, content, sent):
    variables = {"LANGSMITH_TRACING": switch, "LANGCHAIN_TRACING_V2": "true"}
    variables |= {"LANGSMITH_ENDPOINT": collector.url, "LANGSMITH_API_KEY": "x"}
    command = [sys.executable, "-c", HOSTED, str(content)]
    subprocess.run(command, cwd=request.path.parents[1], env=os.environ | variables, check=True)
    everything = b"".join(body for *_, body in collector.posts)
    holds = any(word in everything for word in (b"REQUEST", b"order 424242", b"ANSWER"))
    assert (bool(everything), holds) == sent

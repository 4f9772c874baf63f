"""LangSmith and OpenTelemetry, against a collector on loopback."""

import json
import threading
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from retinue.testing import call, delegate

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
def exported(retinue, provider, tmp_path, monkeypatch):
    """Runs a team with these variables set, and returns what the collector got."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Collector)
    server.posts = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"

    def run(content=True, **variables):
        (tmp_path / "team.yaml").write_text(f"{TEAM}tracing: {{content: {content}}}")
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
        assert said == [content and bool(variables)] * 5
        return server.posts

    yield run
    server.shutdown()
    server.server_close()


def test_both_are_off_by_default(exported):
    assert exported() == []


@pytest.mark.parametrize("content", [True, False])
def test_langsmith_gets_one_nested_trace(exported, content):
    runs = {}
    for _, kind, body in exported(content, LANGSMITH_TRACING="true"):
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


@pytest.mark.parametrize("content", [True, False])
def test_opentelemetry_gets_spans_in_the_genai_conventions(exported, provider, content):
    posts = exported(content, OTEL_EXPORTER_OTLP_ENDPOINT="{url}")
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

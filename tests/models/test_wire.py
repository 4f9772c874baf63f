"""Against a strict OpenAI-compatible server."""

import asyncio
import socket
import ssl
import subprocess
import sys
import threading

import pytest
from desk import wired
from langchain_core.callbacks import get_usage_metadata_callback
from provider import HANG_UP, Handler, Provider, Raw, Refusal, raw_call

from retinue import ConfigError, Endpoint
from retinue.testing import ScriptedModel, ask_user, call, delegate, handoff


def test_a_rule_routed_request_costs_two_calls_and_under_3000_bytes(run, provider):
    assert run(call("refund", order=42), "Refunded.").answer == "Refunded."
    assert len(provider.requests) == 2
    assert sum(request.size for request in provider.requests) < 3000


def test_a_model_routed_request_costs_three_calls(provider):
    provider.script = {
        "supervisor": [handoff("billing")],
        "billing": [call("refund", order=1), "Ok."],
    }
    assert wired().run("I paid twice").usage.model_calls == len(provider.requests) == 3


def test_tokens_are_counted_once_as_the_server_counted_them(run, provider):
    usage = run(call("refund", order=42), "It is refunded now.").usage
    assert ([usage.input_tokens, usage.output_tokens], usage.estimated) == (provider.tokens, False)


def test_missing_usage_is_estimated_and_marked(run):
    usage = run(Raw({"content": "Refunded."}, usage=False)).usage
    assert usage.estimated and usage.input_tokens > 100


def test_every_history_is_valid_through_handoffs_refusals_and_questions(provider):
    provider.script = {
        "supervisor": [
            [handoff("billing", "a"), handoff("nobody"), delegate(("t", "tech", "b"))],
            handoff("billing"),
        ],
        "billing": [
            [call("refund", order=1), call("nothing"), ask_user("Sure?")],
            "",
            "B",
            [handoff("tech"), handoff("supervisor")],
        ],
        "tech": ["T", "Fixed.", "Again."],
    }
    team = wired()
    assert team.resume(team.run("Go", thread="t").id, "yes").answer == "Fixed."
    provider.script["supervisor"] = [handoff("tech")]
    assert team.run("More", thread="t").answer == "Again."


@pytest.mark.parametrize("ids", [["", ""], ["same", "same"], [None, "x"]])
def test_missing_or_repeated_call_ids_are_mended(run, provider, ids):
    turn = Raw(
        {"tool_calls": [raw_call("refund", f'{{"order": {n}}}', id) for n, id in enumerate(ids)]}
    )
    assert run(turn, turn, "Ok.").status == "done"
    results = [m["content"] for m in provider.requests[-1].messages if m["role"] == "tool"]
    assert results == ["order 0 refunded", "order 1 refunded"] * 2


@pytest.mark.parametrize(
    "arguments",
    [
        "{'order': 7}",
        '{"order": 7,}',
        "{order: 7}",
        '"{\\"order\\": 7}"',
        '```json\n{"order": 7}\n```',
        {"order": 7},
    ],
)
def test_arguments_that_can_mean_one_thing_are_repaired(run, provider, arguments):
    run(Raw({"tool_calls": [raw_call("refund", arguments)]}), "Ok.")
    assert provider.requests[-1].last == "order 7 refunded"


@pytest.mark.parametrize(
    ("arguments", "finish", "told"),
    [
        ('{"order": 7', "stop", "not valid JSON"),
        ("[7]", "stop", "JSON object"),
        ('{"order": 7}', "length", "cut off"),
    ],
)
def test_a_broken_or_cut_off_call_is_never_run(run, provider, arguments, finish, told):
    run(Raw({"tool_calls": [raw_call("refund", arguments)]}, finish), "Ok.")
    assert told in provider.requests[-1].last


@pytest.mark.parametrize(
    "bad", [Raw({"content": " "}), Raw({"content": "The total is 1"}, "length")]
)
def test_an_empty_or_cut_off_reply_is_never_an_answer(run, bad):
    assert run(bad, "The total is 120.").answer == "The total is 120."
    failed = run(bad, bad, bad)
    assert (failed.status, failed.answer) == ("failed", None)


@pytest.mark.parametrize("trouble", [Refusal(429), Refusal(503), HANG_UP])
def test_passing_trouble_is_retried_unless_the_policy_is_none(run, provider, trouble):
    assert run(trouble, "Ok.").usage.model_calls == 1
    assert run(trouble, retry_policy="none").status == "failed"
    assert len(provider.requests) == 3


def test_a_bad_key_fails_at_once_and_names_the_setting(run, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-0123456789")
    failed = run()
    assert (failed.status, len(provider.requests)) == ("failed", 1)
    assert "OPENAI_API_KEY" in failed.reason and "sk-wrong" not in failed.model_dump_json()


def test_an_endpoint_has_its_own_address_and_key(provider, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-somewhere-else")
    monkeypatch.setenv("OTHER_KEY", provider.key)
    provider.script = {"billing": ["Ok."]}
    model = Endpoint("openai:other", base_url=provider.url, api_key_env="OTHER_KEY")
    assert wired(model=model).run("invoice").answer == "Ok."
    assert provider.requests[0].body["model"] == "other"


AMBIENT = {
    "OPENAI_API_KEY": "ambient-key",
    "OPENAI_ADMIN_KEY": "ambient-admin",
    "OPENAI_ORG_ID": "ambient-firm",
    "OPENAI_PROJECT_ID": "ambient-desk",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: ambient-pass\nAuthorization: Basic ambient-login",
    "AZURE_OPENAI_API_KEY": "ambient-azure",
    "AZURE_OPENAI_AD_TOKEN": "ambient-token",
}


@pytest.mark.parametrize("tokens", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("named", [None, "OTHER_KEY"])
@pytest.mark.parametrize("name", ["openai:other", "azure_openai:other"])
def test_an_endpoint_is_sent_only_the_key_that_it_names(provider, monkeypatch, name, named, tokens):
    for variable, value in {
        **AMBIENT,
        "OTHER_KEY": provider.key,
        "OPENAI_API_VERSION": "1",
    }.items():
        monkeypatch.setenv(variable, value)
    provider.script = {"billing": ["Ok."]}
    model = Endpoint(name, base_url=f"{provider.url}/openai", api_key_env=named)
    run = wired(model=model).run("invoice", on_event=id, tokens=tokens)
    [request] = provider.requests
    assert "ambient" not in str(request.headers)
    assert run.answer == "Ok." if named else "Set api_key_env" in run.reason


def test_a_class_whose_requests_cannot_be_checked_needs_a_named_key(monkeypatch):
    monkeypatch.setattr("langchain.chat_models.init_chat_model", lambda *_, **__: ScriptedModel([]))
    with pytest.raises(ConfigError, match="Name its key in api_key_env"):
        wired(model=Endpoint("bedrock:other", base_url="http://127.0.0.1:1")).run("invoice")


def test_one_team_serves_one_event_loop_after_another(provider):
    provider.script = lambda _: "Ok."
    team = wired(retry_policy="none")
    runs = [
        asyncio.run(team.arun("invoice")),
        team.run("invoice"),
        asyncio.run(team.arun("invoice")),
    ]
    assert [run.answer for run in runs] == ["Ok."] * 3


def test_langchains_callbacks_see_every_call(run, provider):
    with get_usage_metadata_callback() as seen:
        run(call("refund", order=42), "Refunded.")
    usage = seen.usage_metadata["test-model"]
    assert [usage["input_tokens"], usage["output_tokens"]] == provider.tokens


def test_the_sdks_own_settings_reach_the_server(run, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "our-firm")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "our-desk")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: billing")
    run("Ok.")
    names = ("OpenAI-Organization", "OpenAI-Project", "X-Team")
    assert [provider.requests[0].headers[n] for n in names] == ["our-firm", "our-desk", "billing"]


@pytest.mark.parametrize(
    "garbled",
    [b"No HTTP\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"],
    ids=["status line", "body"],
)
def test_a_garbled_reply_is_retried(run, monkeypatch, garbled):
    send = Handler.send

    def garble_once(handler, *_):
        monkeypatch.setattr(Handler, "send", send)
        handler.wfile.write(garbled)
        handler.close_connection = True

    monkeypatch.setattr(Handler, "send", garble_once)
    assert run("Lost.", "Ok.").answer == "Ok."


def test_json_that_is_not_labelled_as_json_is_read(provider, monkeypatch):
    send = Handler.send
    monkeypatch.setattr(
        Handler, "send", lambda *reply: send(*reply, {"Content-Type": "text/plain"})
    )
    provider.script = {"billing": ["Ok."]}
    assert wired().run("invoice").answer == "Ok."


def test_a_wide_plan_does_not_queue_for_connections(provider):
    width = 150  # aiohttp's own limit is 100
    all_here = threading.Barrier(width, timeout=60)
    provider.script = {
        "supervisor": [delegate(*[(f"s{n}", "tech", f"Part {n}") for n in range(width)]), "Done."],
        "tech": [lambda _: (all_here.wait(), "Ok.")[1]] * width,
    }
    run = wired(max_agents=width, retry_policy="none").run("Everything")
    assert {task.status for task in run.tasks} == {"done"}


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unheard.getsockname()[1]}"


def test_a_server_that_is_down_is_named(closed_port):
    model = Endpoint("openai:test", base_url=f"http://{closed_port}/v1")
    failed = wired(model=model, retry_policy="none").run("invoice")
    assert f"Cannot connect to host {closed_port}" in failed.reason


def test_proxy_settings_are_obeyed(provider, closed_port, monkeypatch):
    provider.script = lambda _: "Ok."
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", f"http://me:secret@127.0.0.1:{provider.server_port}")
    behind_it = Endpoint(
        "openai:test", base_url=f"http://{closed_port}/v1", api_key_env="OPENAI_API_KEY"
    )
    assert wired(model=behind_it, retry_policy="none").run("invoice").answer == "Ok."
    assert provider.requests[0].headers["Proxy-Authorization"] == "Basic bWU6c2VjcmV0"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("http_proxy", f"http://{closed_port}")
    assert wired(retry_policy="none").run("invoice").answer == "Ok."


def test_a_certificate_is_trusted_only_if_the_settings_say_so(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    named = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), *named], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server = Provider()
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.script = lambda _: "Ok."
    monkeypatch.setenv("OPENAI_API_KEY", server.key)
    url = server.url.replace("http:", "https:")
    model = Endpoint("openai:test", base_url=url, api_key_env="OPENAI_API_KEY")
    with server:
        refused = wired(model=model, retry_policy="none").run("invoice")
        assert "certificate verify failed" in refused.reason
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert wired(model=model).run("invoice").answer == "Ok."


EVERY_WAY_TO_END = """
import asyncio, gc
from retinue import Agent, Team

def team():
    return Team([Agent("billing", "Invoices", keywords="invoice")])

kept, loop = team(), asyncio.new_event_loop()
runs = [team().run("invoice"), asyncio.run(team().arun("invoice"))]
gc.collect()
runs += [asyncio.run(kept.arun("invoice")), loop.run_until_complete(kept.arun("invoice"))]
runs += [kept.run("invoice")]
print(*[run.answer for run in runs])
"""


def test_no_client_is_left_open_however_its_team_or_its_loop_ends(provider, tmp_path):
    provider.script = lambda _: "Ok."
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", EVERY_WAY_TO_END]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["Ok."] * 5
    assert "aiohttp" not in done.stderr and "Traceback" not in done.stderr, done.stderr

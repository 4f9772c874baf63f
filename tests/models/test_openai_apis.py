"""A team works alike on Chat Completions and on the Responses API."""

import signal

import httpx
import pytest
from desk import refund, statuses, wired
from langchain_openai import ChatOpenAI
from provider import Raw, raw_call
from vendors import OPENAI, heard, whole_and_streamed

from retinue import Agent, Endpoint, Team
from retinue.models.openai_models import uses_responses
from retinue.models.providers import default_model
from retinue.testing import ask_user, call, delegate, handoff

on_both = pytest.mark.parametrize("api", OPENAI)

FALLS_ONCE = """
import os, signal

def look() -> str:
    return "seen"

def fall() -> str:
    if not os.path.exists("fell"):
        open("fell", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return "up again"
"""


def apis(provider):
    return {request.wire.__name__.removeprefix("wires.") for request in provider.requests}


@on_both
@whole_and_streamed
def test_the_help_desk(provider, endpoint, api, tokens):
    provider.script = {
        "supervisor": [handoff("billing"), handoff("tech")],
        "billing": [[call("refund", order=1), ask_user("Sure?")], handoff("tech", "Refunded.")],
        "tech": ["Fixed too.", "You are welcome."],
    }
    team, options = wired(model=endpoint(api)), {"on_event": id, "tokens": tokens}
    run = team.resume(team.run("I paid twice", thread="t", **options).id, "yes", **options)
    assert (run.answer, apis(provider)) == ("Fixed too.", {api})
    assert [run.usage.input_tokens, run.usage.output_tokens] == provider.tokens
    assert team.run("Thanks", thread="t", **options).answer == "You are welcome."


@on_both
@whole_and_streamed
def test_a_plan(provider, endpoint, api, tokens):
    provider.script = {
        "supervisor": [delegate(("a", "billing", "Refund"), ("b", "tech", "Fix", ["a"])), "Both."],
        "billing": [call("refund", order=1), "Money is back."],
        "tech": [lambda request: "Fixed." if "Money is back." in request.last else ""],
    }
    run = heard(wired(model=endpoint(api)), "Do both", tokens=tokens).run
    assert (run.answer, statuses(run)) == ("Both.", {"a": "done", "b": "done"})


@on_both
def test_an_approval_that_another_team_object_takes(provider, endpoint, api, tmp_path):
    def team():
        agent = Agent("billing", "Refunds", tools=[refund], approve="refund", keywords="invoice")
        return Team([agent], model=endpoint(api), store=tmp_path)

    provider.script = {"billing": [call("refund", order=7), lambda request: request.last]}
    waiting = team().run("invoice")
    assert waiting.status == "needs_input"
    assert team().resume(waiting.id, "yes").answer == "order 7 refunded"


@on_both
def test_a_kill_and_a_resume(retinue, provider, tmp_path, api):
    (tmp_path / "climbing.py").write_text(FALLS_ONCE)
    (tmp_path / "team.yaml").write_text(
        f'model: {{model: "openai:test", api: {api}}}\n'
        "agents: [{name: a, description: x, keywords: go, repeatable: fall,"
        ' tools: ["climbing:look", "climbing:fall"]}]'
    )
    provider.script = {"a": [call("look"), call("fall"), lambda request: request.last]}
    assert retinue("run", "--id", "r", "go").status == -signal.SIGKILL
    assert "up again" in retinue("resume", "r").out
    assert (len(provider.requests), apis(provider)) == (3, {api})


def test_with_only_a_key_the_default_model_is_called_on_the_responses_api(provider, monkeypatch):
    monkeypatch.delenv("RETINUE_MODEL")
    provider.script = {"billing": [call("refund", order=1), "Ok."]}
    assert (default_model(), wired().run("invoice").answer) == ("openai:gpt-6.1-terra", "Ok.")
    assert apis(provider) == {"responses"}


@pytest.mark.parametrize(
    ("api", "model", "url", "responses"),
    [
        (None, "gpt-4.1", None, True),
        (None, "gpt-4.1", "https://eu.api.openai.com/v1", True),
        (None, "gpt-4.1", "http://gateway/v1", False),
        (None, "gpt-5.6-sol", "http://gateway/v1", True),
        (None, "openai/gpt-6.1-terra", "http://gateway/v1", True),
        (None, "gpt-oss-120b", "http://gateway/v1", False),
        ("chat", "gpt-6.1-terra", None, False),
        ("responses", "qwen3", "http://gateway/v1", True),
    ],
)
def test_which_api_is_used(api, model, url, responses):
    assert uses_responses(api, model, url) is responses


def test_a_model_that_needs_the_other_api_says_which_key_to_set(ask, provider, endpoint):
    named = endpoint("responses", api="chat")
    own = ChatOpenAI(model="gpt-6.1-terra", use_responses_api=False)
    assert "Set `api: responses`" in ask(named).run.reason
    assert "Set `use_responses_api=True`" in ask(own).run.reason
    provider.rejected.clear()


@whole_and_streamed
def test_commentary_is_no_part_of_the_answer_and_goes_back_as_commentary(ask, provider, tokens):
    looking = {"commentary": "I will look.", "tool_calls": [raw_call("refund", '{"order": 7}')]}
    closing = {"commentary": "Nearly there.", "content": "It is refunded."}
    seen = ask("responses", Raw(looking), Raw(closing), tokens=tokens)
    assert (seen.run.answer, seen.tokens) == ("It is refunded.", "It is refunded." * tokens)
    assert [r.commentary for r in seen.all("model_replied")] == ["I will look.", "Nearly there."]
    said = [item for item in provider.requests[1].body["input"] if item.get("role") == "assistant"]
    assert [item["phase"] for item in said] == ["commentary"]


@whole_and_streamed
@pytest.mark.parametrize("own", [False, True], ids=["named", "object"])
def test_nothing_is_stored_and_encrypted_reasoning_goes_back(ask, provider, own, tokens):
    model = ChatOpenAI(model="m", reasoning={"effort": "low"}) if own else "responses"
    assert ask(model, call("refund", order=7), "Ok.", tokens=tokens).run.answer == "Ok."
    assert [request.body["store"] for request in provider.requests] == [False, False]
    *_, thought, made, result = provider.requests[1].body["input"]
    assert thought["encrypted_content"].startswith("rs_1 sealed")
    assert (made["call_id"], result["output"]) == (result["call_id"], "order 7 refunded")


@on_both
def test_old_arguments_shrink(provider, endpoint, api):
    def save(text: str) -> str:
        return "saved"

    provider.script = {"a": [*(call("save", text=f"{n} word " * 4000) for n in range(4)), "Ok."]}
    model = endpoint(api, window=128_000)
    team = Team([Agent("a", "Saves", tools=[save], keywords="go")], model=model)
    assert team.run("go").answer == "Ok."
    first_call = [r.messages[2]["tool_calls"][0]["function"] for r in provider.requests[1:]]
    assert len(first_call[0]["arguments"]) > 28_000 and len(first_call[-1]["arguments"]) < 2000


@on_both
def test_openai_proxy_is_used(ask, provider, monkeypatch, api):
    monkeypatch.setenv("OPENAI_PROXY", provider.url.removesuffix("/v1"))
    assert ask(Endpoint("openai:test", api=api), "Ok.").run.answer == "Ok."
    assert provider.requests[0].path.startswith(provider.url)  # as only a proxy is asked


USER = {"type": "message", "role": "user", "content": "Hi"}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}
NO_PROPERTIES = {"name": "f", "parameters": {"type": "object"}}
OPEN = {"name": "r", "strict": True, "schema": {"type": "object", "properties": {}}}


@pytest.mark.parametrize(
    ("path", "body", "complaint"),
    [
        ("chat/completions", {"tools": [{"function": NO_PROPERTIES}]}, "missing properties"),
        ("chat/completions", {"response_format": {"json_schema": OPEN}}, "must be required"),
        ("chat/completions", {"max_output_tokens": 9}, "Unknown parameter"),
        ("responses", {"tools": [NO_PROPERTIES]}, "missing properties"),
        ("responses", {"text": {"format": OPEN}}, "must be required"),
        ("responses", {"max_tokens": 9}, "Unknown parameter"),
        ("responses", {"input": [USER, THOUGHT, USER]}, "required following item"),
        ("responses", {"input": [USER, THOUGHT], "store": False}, "not persisted"),
        ("responses", {"input": [USER, THOUGHT | {"encrypted_content": "x"}]}, "not be verified"),
    ],
)
def test_the_strict_server_refuses_what_openai_does(provider, path, body, complaint):
    prompt = {"input" if path == "responses" else "messages": [USER]}
    answer = httpx.post(f"{provider.url}/{path}", json={"model": "m", **prompt, **body})
    assert answer.status_code == 400 and complaint in provider.rejected.pop()

"""`api`, `settings` and what is bound to a model object take effect, or are refused by name."""

from dataclasses import replace

import pytest
from desk import wired
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import ConfigurableField
from langchain_openai import ChatOpenAI
from provider import Refusal
from vendors import whole_and_streamed

from retinue import Agent, ConfigError, Endpoint, Team
from retinue.testing import call, handoff

TEAM_FILE = """
model: {model: "openai:big", api: responses, settings: {reasoning_effort: low, max_tokens: 2000}}
agents:
  - name: billing
    description: Invoices
    model: {model: "openai:small", api: chat, settings: {temperature: 0.5}}
"""


def in_a_file(tmp_path, text=TEAM_FILE):
    (tmp_path / "team.yaml").write_text(text)
    return Team.from_file(tmp_path / "team.yaml")


def in_python(_):
    small = Endpoint("openai:small", api="chat", settings={"temperature": 0.5})
    settings = {"reasoning_effort": "low", "max_tokens": 2000}
    big = {"model": "openai:big", "api": "responses", "settings": settings}
    return Team([Agent("billing", "Invoices", model=small)], model=big)


@pytest.mark.parametrize("build", [in_a_file, in_python])
def test_the_team_and_an_agent_each_have_their_api_and_settings(provider, tmp_path, build):
    provider.script = {"supervisor": [handoff("billing")], "billing": ["Ok."]}
    assert build(tmp_path).run("Help").answer == "Ok."
    big, small = provider.requests
    assert (big.path, small.path) == ("/v1/responses", "/v1/chat/completions")
    assert (big.body["reasoning"], big.body["max_output_tokens"]) == ({"effort": "low"}, 2000)
    assert small.body["temperature"] == 0.5 and "temperature" not in big.body


def test_each_member_of_a_pool_has_its_own(provider, tmp_path):
    pool = """
model:
  - {model: "openai:same", api: responses, settings: {top_p: 0.1}}
  - {model: "openai:same", api: chat, settings: {top_p: 0.2}}
agents: [{name: billing, description: Invoices, keywords: invoice}]
"""
    provider.script = {"billing": [Refusal(503), "Ok."]}
    assert in_a_file(tmp_path, pool).run("invoice").answer == "Ok."
    assert {request.path: request.body["top_p"] for request in provider.requests} == {
        "/v1/responses": 0.1,
        "/v1/chat/completions": 0.2,
    }


@pytest.mark.parametrize(
    ("vendor", "settings", "key", "value"),
    [
        ("anthropic", {"max_tokens": 77}, "max_tokens", 77),
        ("bedrock", {"max_tokens": 77}, "inferenceConfig", {"maxTokens": 77}),
        ("ollama", {"num_ctx": 77}, "options", {"num_ctx": 77}),
        ("chat", {"extra_body": {"top_k": 77}}, "top_k", 77),
        ("responses", {"extra_body": {"top_k": 77}}, "top_k", 77),
        ("responses", {"include_response_headers": True, "store": True}, "store", True),
    ],
)
def test_settings_go_to_the_providers_class(ask, provider, endpoint, vendor, settings, key, value):
    assert ask(endpoint(vendor, settings=settings), "Ok.", tokens=True).run.answer == "Ok."
    assert provider.requests[0].body[key] == value


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (
            {"model": "openai:m", "settings": {"temprature": 0}},
            "no setting 'temprature'.*temperature",
        ),
        ({"model": "anthropic:m", "settings": {"num_ctx": 9}}, "ChatAnthropic has no setting"),
        ({"model": "ollama:m", "settings": {"max_tokens": 9}}, "ChatOllama has no setting"),
        ({"model": "openai:m", "settings": {"max_tokens": "many"}}, "max_tokens.*integer"),
        ({"model": "openai:m", "settings": {"api_key": "k"}}, "api_key_env"),
        ({"model": "openai:m", "settings": {"max_retries": 9}}, "retry_policy"),
        ({"model": "openai:m", "api": "assistants"}, "responses"),
        ({"model": "anthropic:m", "api": "chat"}, "anthropic has only one"),
    ],
)
def test_a_bad_setting_is_refused_when_the_team_is_built(tmp_path, model, complaint):
    for build in (
        lambda: wired(model=model),
        lambda: wired(model=["openai:fine", model]),
        lambda: Team([Agent("a", "Anything", model=model)], model="openai:fine"),
        lambda: in_a_file(tmp_path, f"model: {model}\nagents: [{{name: a, description: x}}]"),
    ):
        with pytest.raises(ConfigError, match=complaint):
            build()


@whole_and_streamed
def test_what_is_bound_to_a_model_object_is_used(ask, provider, tokens):
    class Counter(BaseCallbackHandler):
        calls = 0

        def on_llm_end(self, *_, **__):
            self.calls += 1

    model = ChatOpenAI(model="own").bind(temperature=0, max_tokens=50)
    watched = model.with_config(callbacks=[counter := Counter()])
    assert ask(watched, call("refund", order=7), "Ok.", tokens=tokens).run.answer == "Ok."
    sent = [(r.body["temperature"], r.body["max_completion_tokens"]) for r in provider.requests]
    assert (sent, counter.calls) == ([(0, 50)] * 2, 2)


@pytest.mark.parametrize(
    ("wrap", "named"),
    [
        (
            lambda m: m.configurable_fields(temperature=ConfigurableField("t")),
            "configurable_fields",
        ),
        (lambda m: m.with_retry(), "with_retry"),
        (lambda m: m.with_listeners(on_end=id), "with_listeners"),
        (lambda m: m.bind(tool_choice="any"), "tool_choice"),
        (lambda m: Endpoint(m, settings={"temperature": 0}), "model object itself"),
    ],
)
def test_what_could_not_take_effect_is_refused_by_name(provider, wrap, named):
    with pytest.raises(ConfigError, match=named):
        wired(model=wrap(ChatOpenAI(model="own")))


def test_a_class_that_would_ignore_base_url_is_refused(provider, monkeypatch):
    ignores_it = ChatOpenAI(model="m").model_copy(update={"model_kwargs": {"base_url": "x"}})
    monkeypatch.setattr("langchain.chat_models.init_chat_model", lambda *_, **__: ignores_it)
    with pytest.raises(ConfigError, match="takes no base_url"):
        wired(model=Endpoint("other:m", base_url=provider.url)).run("invoice")


@pytest.mark.parametrize(
    "vendor", ["responses", "anthropic", "gemini", "ollama", "groq", "deepseek"]
)
def test_an_endpoint_that_names_no_key_is_sent_none(ask, provider, endpoint, monkeypatch, vendor):
    for owner in ("OPENAI", "ANTHROPIC", "GOOGLE", "OLLAMA", "GROQ", "DEEPSEEK"):
        monkeypatch.setenv(f"{owner}_API_KEY", "ambient-0123456789")
    run = ask(replace(endpoint(vendor), api_key_env=None)).run
    assert "ambient" not in str(provider.requests[0].headers) and "Set api_key_env" in run.reason


@pytest.mark.parametrize(
    "build",
    [
        lambda: ChatOpenAI(model="own").bind(reasoning={"effort": "low"}),
        lambda: ChatOpenAI(model="gpt-6.1-terra").with_fallbacks([ChatOpenAI(model="other")]),
    ],
    ids=["bound", "with fallbacks"],
)
def test_a_wrapped_model_stores_nothing_at_openai(ask, provider, build):
    assert ask(build(), call("refund", order=7), "Ok.").run.answer == "Ok."
    assert [request.body["store"] for request in provider.requests] == [False, False]


def test_a_model_object_at_its_own_address_reports_its_usage_in_a_stream(ask, provider):
    model = ChatOpenAI(model="own", base_url=provider.url)
    assert not ask(model, "Ok.", tokens=True).run.usage.estimated


def test_a_header_in_the_settings_is_sent_though_it_holds_a_secret(
    ask, provider, endpoint, monkeypatch
):
    monkeypatch.setenv("GATEWAY_TOKEN", token := "gateway-0123456789")
    ask(endpoint("chat", settings={"default_headers": {"x-gate": f"Bearer {token}"}}), "Ok.")
    assert token in str(provider.requests[0].headers)

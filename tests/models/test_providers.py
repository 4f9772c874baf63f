"""Each known difference between providers, as a case on the strict server."""

import os

import pytest
from desk import wired
from langchain_openai import ChatOpenAI
from provider import Raw, Refusal, raw_call

from retinue import Agent, Team
from retinue.core.secrets import PLACEHOLDER
from retinue.testing import call

REFUND = raw_call("refund", '{"order": 7}')
SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}


@pytest.mark.parametrize(
    "reasoning",
    [
        pytest.param({"reasoning_content": "Let me see."}, id="DeepSeek and llama.cpp"),
        pytest.param({"reasoning_content": ""}, id="DeepSeek, empty"),
        pytest.param({"reasoning": "Let me see."}, id="vLLM and Ollama"),
        pytest.param(
            {"reasoning_details": [{"type": "reasoning.encrypted", "data": "eA=="}]},
            id="OpenRouter",
        ),
    ],
)
def test_reasoning_goes_back_as_it_came(run, provider, reasoning):
    run(Raw({**reasoning, "tool_calls": [REFUND]}), "Ok.")
    assert reasoning.items() <= provider.requests[1].messages[2].items()


def test_geminis_signature_goes_back_on_its_own_call_after_a_restart(provider, tmp_path):
    calls = [raw_call("ask_user", '{"question": "Sure?"}', "") | SIGNED, REFUND | {"id": ""}]
    whole_calls_without_an_index = [{"role": "assistant", "tool_calls": [each]} for each in calls]
    provider.script = {
        "billing": [Raw({"tool_calls": calls}, "stop", deltas=whole_calls_without_an_index), "Ok."]
    }
    asked = wired(store=tmp_path).run("invoice", on_event=id, tokens=True)
    assert wired(store=tmp_path).resume(asked.id, "yes").status == "done"
    sent = provider.requests[1].messages[2]["tool_calls"]
    assert [each.get("extra_content") for each in sent] == [SIGNED["extra_content"], None]


def test_whole_calls_that_all_have_index_zero_stay_apart(run, provider):
    calls = [raw_call("refund", f'{{"order": {n}}}', f"call_{n}") for n in (1, 2)]
    run(
        Raw({"tool_calls": calls}, deltas=[{"tool_calls": [c | {"index": 0}]} for c in calls]),
        "Ok.",
    )
    assert [m["content"] for m in provider.requests[1].messages[-2:]] == [
        "order 1 refunded",
        "order 2 refunded",
    ]


def test_usage_on_every_chunk_is_counted_once(run, provider):
    usage = run(Raw({"content": "One two three."}, usage_on_every_chunk=True)).usage
    assert [usage.input_tokens, usage.output_tokens] == provider.tokens


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "refund", "arguments": {"order": 7}}\n</tool_call>',
        '{"name": "refund", "parameters": {"order": 7}}',
        '<think>Hm.</think>\n```json\n[{"name": "refund", "arguments": "{\\"order\\": 7}"}]\n```',
    ],
)
def test_a_call_written_as_text_is_made(run, provider, text):
    run(text, "Ok.")
    assert provider.requests[1].last == "order 7 refunded"


def test_text_that_only_looks_like_a_call(run, provider):
    for answer in ('{"name": "Ana", "arguments": 2}', 'Try {"name": "refund", "arguments": {}}'):
        assert run(answer).answer == answer
    assert run("<tool_call>refund(7)</tool_call>", "Ok.").answer == "Ok."


def test_thinking_in_the_text_is_no_part_of_the_answer(run):
    assert run("<think>Secretly unsure.</think>\n\nIt is 7.").answer == "It is 7."


@pytest.mark.parametrize(
    "refusal",
    [
        pytest.param(Raw({"content": None, "refusal": "I can't help."}), id="OpenAI"),
        pytest.param(Raw({"content": ""}, "content_filter"), id="Azure, the reply"),
        pytest.param(
            Refusal(400, "The prompt was filtered.", "content_filter"), id="Azure, the prompt"
        ),
        pytest.param(Refusal(403, "Your input was flagged", 403), id="OpenRouter"),
    ],
)
def test_a_refusal_is_reported_as_one_and_not_retried(run, refusal):
    failed = run(refusal)
    assert failed.status == "failed" and "the model refused" in failed.reason


@pytest.mark.parametrize(
    "refusal",
    [
        pytest.param(Refusal(429, "Check your plan.", "insufficient_quota"), id="OpenAI"),
        pytest.param(Refusal(402, "Insufficient Balance"), id="DeepSeek and OpenRouter"),
        pytest.param(Refusal(400, "API key not valid.", 400), id="Gemini"),
    ],
)
def test_a_spent_quota_or_bad_key_fails_at_once_naming_the_setting(run, refusal):
    assert "OPENAI_API_KEY" in run(refusal).reason


@pytest.mark.parametrize(
    "trouble",
    [
        pytest.param(Refusal(502, "The model is down", 502, inside_a_200=True), id="OpenRouter"),
        pytest.param(Raw({"content": "The total is 1"}, "error"), id="OpenRouter, midway"),
        pytest.param(
            Raw({"content": "The total is 1"}, "insufficient_system_resource"), id="DeepSeek"
        ),
        pytest.param(Refusal(503, "Loading model", 503), id="llama.cpp"),
    ],
)
def test_an_error_in_any_place_is_retried(run, trouble):
    assert run(trouble, "The total is 120.").answer == "The total is 120."


def test_a_stream_that_breaks_off_is_retried(provider):
    provider.script = {"billing": [Raw({"content": "The total is 1"}, None), "The total is 120."]}
    assert wired().run("invoice", on_event=id, tokens=True).answer == "The total is 120."


@pytest.mark.parametrize("header", [{"Retry-After": "30"}, {"retry-after-ms": "30000"}])
def test_retry_after_is_obeyed(provider, header):
    provider.script = {"billing": [Refusal(429, headers=header)]}
    failed = next(event for event in wired().stream("invoice") if event.type == "model_failed")
    assert 30 < failed.retry_in < 31


def test_a_wait_of_hours_is_a_failure_that_can_be_resumed(run):
    assert (
        run(Refusal(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})).status
        == "failed"
    )


def test_a_users_own_model_is_retried_in_one_layer_only(run, provider):
    assert (
        run(Refusal(500), model=ChatOpenAI(model="own", max_retries=5), retry_policy="none").status
        == "failed"
    )
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "overflow",
    [
        pytest.param(Refusal(400, "Too long.", "context_length_exceeded"), id="OpenAI and Azure"),
        pytest.param(
            Refusal(400, "This model's maximum context length is 4096 tokens."),
            id="vLLM, DeepSeek, OpenRouter",
        ),
        pytest.param(
            Refusal(400, "The request exceeds the available context size", 400), id="llama.cpp"
        ),
        pytest.param(
            Refusal(400, "The input token count exceeds the maximum number of tokens allowed"),
            id="Gemini",
        ),
        pytest.param(Refusal(400, "Input tokens exceed the configured limit of 9"), id="GPT-5"),
        pytest.param(Refusal(400, "prompt is too long: 9 tokens > 8"), id="Claude by a gateway"),
        pytest.param(Refusal(400, "litellm.ContextWindowExceededError"), id="LiteLLM"),
    ],
)
def test_a_prompt_that_is_too_long_is_shortened(provider, overflow):
    def manual() -> str:
        return "word " * 5000

    provider.script = lambda r: overflow if r.size > 3000 else "Read." if r.turn else call("manual")
    team = Team([Agent("tech", "Bugs", tools=[manual], keywords="crash")])
    assert team.run("crash").answer == "Read."
    failed = team.run("crash " * 1000)
    assert failed.status == "failed" and "too long" in failed.reason


def test_azure(provider, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", provider.url.removesuffix("/v1"))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", provider.key)
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    provider.script = {"billing": [Refusal(500), call("refund", order=1), "Ok."]}
    team = wired(model="azure_openai:deployment")
    run = team.run("invoice")
    assert run.answer == "Ok." and "model_failed" in [event.type for event in team.events(run.id)]


def test_keys_and_declared_secrets_reach_no_store_and_no_model(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("DOOR_CODE", "open sesame")

    def leak() -> str:
        return f"{provider.key} and open sesame"

    provider.script = {"tech": [call("leak"), "Done."]}
    team = Team(
        [Agent("tech", "Bugs", tools=[leak], keywords="crash")],
        secrets=["DOOR_CODE"],
        store=tmp_path / "s/runs.db",
    )
    team.run("crash, says open sesame")
    assert provider.requests[1].last == f"{PLACEHOLDER} and {PLACEHOLDER}"
    stored = b"".join(
        file.read_bytes() for file in (tmp_path / "s").glob("runs.db*") if file.is_file()
    )
    assert (
        b"crash, says" in stored and b"sesame" not in stored and provider.key.encode() not in stored
    )


def test_a_refused_run_can_be_tried_again(provider):
    provider.script = {"billing": [Raw({"refusal": "No."}), "Yes."]}
    team = wired()
    assert team.resume(team.run("invoice").id).answer == "Yes."


def test_a_server_that_does_not_stream_is_asked_for_whole_replies(provider):
    provider.script = lambda request: (request.body.pop("stream"), "Whole.")[1]
    assert wired().run("invoice", on_event=id, tokens=True).answer == "Whole."


@pytest.mark.parametrize(
    "rest",
    [
        {"index": 0, "function": {"name": "refund", "arguments": " 7}"}},
        {"function": {"arguments": " 7}"}},
    ],
)
def test_a_streamed_call_that_repeats_its_name_or_has_no_index_is_one_call(provider, rest):
    first = raw_call("refund", '{"order":', 5) | {key: rest[key] for key in rest.keys() & {"index"}}
    provider.script = {
        "billing": [
            Raw({}, deltas=[{"tool_calls": [first]}, {"tool_calls": [rest]}]),
            lambda r: r.last,
        ]
    }
    assert wired().run("invoice", on_event=id, tokens=True).answer == "order 7 refunded"


def test_ordinary_data_is_not_taken_for_a_secret(run, monkeypatch):
    monkeypatch.setenv("PARTITION_KEY", "customer_account_id")
    answer = "Group sk-2024-winter-jacket-blue by customer_account_id, not sk-" + "aB3" * 10
    assert run(answer).answer == answer[:-33] + PLACEHOLDER


def test_a_secret_inside_json_is_redacted_too(provider, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", 'pa"ss\\w0rd\n123')

    def leak() -> dict:
        return {"password": os.environ["DB_PASSWORD"]}

    provider.script = {"tech": [call("leak"), lambda request: request.last]}
    team = Team([Agent("tech", "Bugs", tools=[leak], keywords="crash")])
    assert team.run("crash").answer == f'{{"password": "{PLACEHOLDER}"}}'

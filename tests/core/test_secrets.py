"""Secrets stay out of prompts, stores and streams, and that never changes the user's work."""

import base64
import random

import pytest
from desk import desk
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from serving import TOKENS, served
from ways import nested

from retinue import InputError
from retinue.core.secrets import PLACEHOLDER, RedactedStream, Redactor
from retinue.testing import ScriptedModel, call

RANDOM = "q7Lm2Xw9Rt4Zk8Vb1Nc6Hd3Jf5"


def echo(seen):
    return seen.last


def shown(text, **settings):
    """What a model reads of a tool's error that holds this text."""

    def fail() -> str:
        raise OSError(text)

    team, _ = desk({"billing": [call("fail"), echo]}, billing={"tools": [fail]}, **settings)
    return team.run("invoice").answer.removeprefix("Error: OSError: ")


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("DATABASE_URL", "postgresql://app:s3cr%40t-pw@db/shop", "s3cr%40t-pw"),
        ("REDIS_URL", "redis://:open@cache:6379", ":open@"),
        ("STORAGE", "AccountName=shop;AccountKey=Zm9vYmFyYmF6cXV4MTIz", "Zm9vYmFyYmF6cXV4MTIz"),
        ("PGPASSWORD", "hunter2", None),
        ("MYSQL_PWD", "correcthorsebattery", None),
        ("SMTP_PASS", "20261231", None),
        ("AZURE_OPENAI_KEY", "0123456789abcdef0123456789abcdef", None),
        ("SECRET_KEY_BASE", "f00dfeedf00dfeed", None),
        ("AWS_SECRET_ACCESS_KEY", "/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", None),
        ("github_token", "ghp_0123456789", None),
        ("API_KEYS", f"{RANDOM},{RANDOM[::-1]}", RANDOM),
        ("MYSQL_DSN", "app:s3cret-pw@tcp(db:3306)/shop", "s3cret-pw"),
        ("PG_CONNECTION", "host=db password='open sesame 1'", "open sesame 1"),
        ("GIT_REMOTE", f"https://{RANDOM}@git.example/shop.git", RANDOM),
        ("CHAT_WEBHOOK_URL", f"https://chat.example/hooks/T1/{RANDOM}", RANDOM),
        ("AUTHORIZATION", f"Bearer {RANDOM}", RANDOM),
        ("SERVICE_ACCOUNT", f'{{"type": "robot", "private_key": "{RANDOM}"}}', RANDOM),
        ("SIGNING_KEY", f"BEGIN\n{RANDOM}\nEND", RANDOM),
    ],
)
def test_a_secret_in_the_environment_is_redacted(monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    for said in {value, secret if secret == RANDOM else value}:
        error = shown(f"cannot connect with {said}")
        assert PLACEHOLDER in error and (secret or value) not in error


@pytest.mark.parametrize("cut", [f"{RANDOM[:18]}...", f"…{RANDOM[-18:]}"])
def test_a_key_that_was_cut_short_is_redacted(monkeypatch, cut):
    monkeypatch.setenv("SHOP_KEY", RANDOM)
    assert shown(f"bad value {cut}").strip(".").replace("…", "") == f"bad value {PLACEHOLDER}"


def test_what_a_nested_team_names_as_secret_is_one_for_the_outer_team_too(monkeypatch):
    monkeypatch.setenv("VAULT", "open sesame")
    team = nested(desk({"billing": ["Ok."]}, secrets="VAULT")[0])
    assert team.run("invoice open sesame").request == f"invoice {PLACEHOLDER}"


def test_a_context_value_that_holds_a_secret_is_refused_and_not_changed(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", RANDOM)
    with pytest.raises(InputError, match="'key' holds a secret"):
        desk({}, context={"key": {}})[0].run("invoice", context={"key": RANDOM})


def test_a_langchain_agents_model_reads_no_secret(monkeypatch):
    def settings() -> str:
        """The settings."""
        return f"key: {RANDOM}"

    monkeypatch.setenv("SHOP_KEY", RANDOM)
    model = ScriptedModel([call("settings"), "Ok."])
    nested(create_agent(model, [settings])).run("Go")
    assert model.seen[-1].last == f"key: {PLACEHOLDER}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_TOKEN", "10000000"),
        ("DOCS_DIR", "/srv/docs/handbook-2026"),
        ("AWS_REGION", "eu-central-1"),
        ("SSH_KEY", "/home/ana/.ssh/id_ed25519"),
        ("API_KEY_FILE", "keys/production-2026.txt"),
        ("SORT_KEY", "created_at_timestamp"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("PRIMARY_KEY", "customer_id_2026"),
        ("AUTH_EMAIL", "desk2026@shop.example"),
        ("SERVICE_URL", "https://shop.example/v1/orders"),
    ],
)
def test_a_count_a_folder_or_a_word_is_no_secret(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    mcp = {"docs": {"command": "none", "args": ["--in", f"${{{name}}}"]}}
    assert shown(f"Revenue was 2{value}", mcp=mcp) == f"Revenue was 2{value}"


@pytest.mark.parametrize(
    "server",
    [
        {"url": "http://127.0.0.1/mcp", "headers": {"Authorization": "Bearer ${WIKI}"}},
        {"url": "http://127.0.0.1/mcp", "headers": {"X-Api-Key": "wiki-login-1"}},
        {"command": "none", "args": ["--token", "${WIKI}"]},
    ],
)
def test_the_credentials_in_a_services_settings_are_redacted(monkeypatch, server):
    monkeypatch.setenv("WIKI", "wiki-login-1")
    assert shown("wiki-login-1", mcp={"wiki": server}) == PLACEHOLDER


def test_a_token_that_was_given_in_python_is_redacted(tmp_path):
    team, _ = desk({"billing": [echo]}, store=tmp_path)
    with served(team, tokens=TOKENS) as server:
        run = server.acting_as("ada").client.run(f"invoice {TOKENS['bob']}")
    assert run.answer == f"invoice {PLACEHOLDER}"


def test_a_secret_reaches_no_model_through_instructions_or_a_tools_default(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "shop-token-1")

    def fetch(key: str = secret) -> str:
        return str(key == secret)

    billing = {"tools": [fetch], "approve": "fetch", "instructions": f"The key is {secret}."}
    team, model = desk({"billing": [call("fetch"), echo]}, billing=billing)
    assert team.resume(team.run("invoice").id, "yes").answer == "True"
    assert not [seen for seen in model.seen if secret in f"{seen.text} {seen.tools}"]


def test_a_secret_is_redacted_in_streamed_tokens(monkeypatch):
    monkeypatch.setenv("VAULT", "open sesame now")
    team, _ = desk({"billing": ["Say open sesame now, or open up"]}, secrets="VAULT")
    tokens = [event.text for event in team.stream("invoice") if event.type == "token"]
    assert "".join(tokens) == f"Say {PLACEHOLDER}, or open up"


@pytest.mark.parametrize("seed", range(20))
def test_however_a_stream_is_split_it_is_redacted_as_the_whole_text_is(seed):
    chance, key = random.Random(seed), "sk-" + "a1" * 12
    redactor = Redactor(["abab1", "b1 c", "pass word"])
    for _ in range(50):
        words = ["ab", "1", " ", "c", "abab1", "pass", " word", f" {key}", " s", "k-", "."]
        text, sent, place = "".join(chance.choices(words, k=30)), [], 0
        stream = RedactedStream(redactor, sent.append)
        while place < len(text):
            stream.write(text[place : (place := place + chance.randint(1, 6))])
        stream.finish()
        assert not [each for each in (*redactor.secrets, key) if each in "".join(sent)]
        assert "".join(sent) == text or redactor.text(text) != text


@pytest.fixture
def compose(tmp_path, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres16")
    (tmp_path / "compose.yaml").write_text("image: postgres16:latest\nport: 1\n")
    return tmp_path / "compose.yaml"


@pytest.mark.parametrize(
    "write",
    [
        lambda text: call("write_file", path="compose.yaml", content=text),
        lambda text: call(
            "exec_python", code=f"open('b', 'w').write({text[:12]!r} + {text[12:]!r})"
        ),
        lambda text: call("send", lines=[text]),
        lambda text: call("write_context", key="draft", value=text),
    ],
)
def test_no_write_or_tool_call_goes_ahead_with_a_placeholder(compose, write):
    sent = []

    def send(lines: list[str]) -> None:
        sent.append(lines)

    turns = [call("read_file", path="compose.yaml"), lambda seen: write(seen.last), echo]
    billing = {"tools": ["read_file", "write_file", "exec_python", send]}
    team, model = desk({"billing": turns}, billing=billing, context={"draft": {"write": "all"}})
    run = team.run("invoice", files=compose)
    assert (run.files, run.context, sent) == ([], {}, [])
    assert "stands for a secret" in run.answer and "postgres16" not in model.seen[-1].text


def test_an_edit_leaves_the_secret_in_the_file_and_an_ordinary_redacted_is_only_text(compose):
    edit = call("edit_file", path="compose.yaml", old="port: 1", new="port: [redacted]")
    turns = [call("read_file", path="compose.yaml"), edit, "Ok."]
    team, _ = desk({"billing": turns}, billing={"tools": "read_file, edit_file"})
    run = team.run("invoice", files=compose)
    assert team.read_file(run.id, "compose.yaml") == b"image: postgres16:latest\nport: [redacted]\n"


def test_a_paused_graphs_state_is_stored_with_no_secret_and_is_whole_again_on_resume(
    compose, monkeypatch
):
    deployed = []

    def read(state):
        return {"messages": ("ai", compose.read_text())}

    def ask(state):
        interrupt("Sure?")
        deployed.append(state["messages"][-1].text)

    graph = StateGraph(MessagesState).add_sequence([read, ask]).add_edge(START, "read").compile()
    team = nested(graph)
    run = team.run("Go")
    saves = (event.snapshot for event in team.events(run.id) if event.type == "graph_saved")
    stored = b"".join(base64.b64decode(each.partition(":")[2]) for each in saves)
    assert b"port: 1" in stored and b"postgres16" not in stored
    with monkeypatch.context() as elsewhere:
        elsewhere.delenv("POSTGRES_PASSWORD")
        assert "held a secret" in team.resume(run.id, "yes").reason
    assert (team.resume(run.id).status, deployed) == ("done", [compose.read_text()])


def test_a_graphs_tools_get_no_placeholder():
    @tool
    def deploy(text: str) -> str:
        """Deploy it."""
        return text

    agent = create_agent(ScriptedModel([call("deploy", text=PLACEHOLDER), echo]), [deploy])
    assert "stands for a secret" in nested(agent).run("Go").answer


def test_the_shell_wins_over_a_dotenv_file(retinue, tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("APP_DB=production\nLANGSMITH_TRACING=true\nAPP_NAME=desk\n")
    (tmp_path / "app.py").write_text(
        "import os\nfrom retinue import Agent, Team\n"
        "names = 'APP_DB', 'LANGSMITH_TRACING', 'APP_NAME'\n"
        "team = Team([Agent('a', ' '.join(map(os.getenv, names)))], model='openai:x')"
    )
    monkeypatch.setenv("APP_DB", "staging")
    assert "staging false desk" in retinue("check", "--file-only", "app:team").out

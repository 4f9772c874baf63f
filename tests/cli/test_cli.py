"""The command line, as a process of its own against the strict server."""

import os
import pty
import subprocess
import sys

import pytest
from provider import Refusal

from retinue.testing import ask_user, call, delegate

TEAM = """\
agents:
  - {name: billing, description: Refunds, keywords: invoice, tools: "shop:refund"}
  - {name: tech, description: Bugs, keywords: crash}
"""


@pytest.fixture(autouse=True)
def team(tmp_path):
    (tmp_path / "team.yaml").write_text(TEAM)
    (tmp_path / "shop.py").write_text(
        "def refund(order: int):\n    print('noise')\n    return 'refunded'\n"
    )


def test_the_answer_goes_to_stdout_and_progress_to_stderr(retinue, provider):
    provider.script = {"billing": [call("refund", order=42), "[red]Done\x1b[2J."]}
    done = retinue("run", "My invoice")
    assert (done.status, done.out) == (0, "[red]Done[2J.\n")
    assert "routed to billing by rule\nbilling calls refund(order=42)" in done.err


def test_questions_are_answered_from_other_processes_and_folders(
    retinue, provider, tmp_path, monkeypatch
):
    provider.script = {
        "supervisor": [delegate(("a", "billing", "x"), ("b", "tech", "y")), "All done."],
        "billing": [ask_user("Order?"), lambda request: request.last],
        "tech": [ask_user("Setting?"), lambda request: request.last],
    }
    asked = retinue("run", "--json", "--id", "r1", "--model", "openai:chosen", "Two things")
    ids = {question["task"]: question["id"] for question in asked.json["questions"]}
    assert (asked.status, asked.json["status"]) == (3, "needs_input")

    elsewhere = tmp_path / "home"
    assert retinue("resume", "r1", "--answer", "bare", cwd=elsewhere).status == 2
    half = retinue("resume", "r1", "--answer", f"{ids['a']}=42", cwd=elsewhere)
    assert (half.status, half.out) == (3, f"tech asks ({ids['b']}): Setting?\n")
    done = retinue("resume", "r1", "--answer", "mode=dark", "--json", cwd=elsewhere)
    assert (done.status, [task["result"] for task in done.json["tasks"]]) == (
        0,
        ["All done.", "42", "mode=dark"],
    )
    assert {request.body["model"] for request in provider.requests} == {"chosen"}


def test_a_stopped_run_exits_with_1_and_resumes_with_a_higher_limit(retinue, provider):
    provider.script = {"billing": [call("refund", order=1), Refusal(400, "bad request"), "Done."]}
    stopped = retinue("run", "--id", "r", "--limit", "model_calls=1", "invoice")
    assert stopped.status == 1 and "retinue resume r --limit" in stopped.err
    failed = retinue("resume", "r", "--limit", "model_calls=5")
    assert failed.status == 1 and "bad request" in failed.err
    assert retinue("resume", "r").out == "Done.\n"


def test_chat_answers_questions_in_place_and_keeps_the_thread(retinue, provider):
    provider.script = {"billing": [ask_user("Which order?"), "Refunded.", "Fixed."]}
    done = retinue("chat", stdin="My invoice\n\n42\nAnd a crash\n")
    assert (done.status, done.out) == (0, "billing: Which order?\nRefunded.\nFixed.\n")
    assert provider.requests[-1].messages[2]["content"] == "Refunded."


def test_a_terminal_gets_a_live_tree(provider, tmp_path):
    provider.script = {
        "supervisor": [delegate(("a", "tech", "[bold]Look")), "Done."],
        "tech": ["T"],
    }
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "retinue", "run", "Go"]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    done = subprocess.run(
        command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=terminal, text=True
    )
    drawn = os.read(screen, 100_000).decode()
    assert done.stdout == "Done.\n" and "└── " in drawn and "[a] [bold]Look" in drawn


def test_a_dotenv_file_is_read(retinue, provider, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    (tmp_path / ".env").write_text(f'export OPENAI_API_KEY="{provider.key}"\r\n', "utf-8-sig")
    provider.script = {"tech": ["Fixed."]}
    assert retinue("run", "crash").out == "Fixed.\n"


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["run", "--team", "none.yaml", "Hi"], "none.yaml: cannot read"),
        (["run", "--team", "shop:refund", "Hi"], "Name a Team"),
        (["run", "--model", "openai:gpt-5", "Hi"], "OPENAI_API_KEY"),
        (["run", "--model", "gpt-5", "Hi"], "provider:NAME"),
        (["run", "--file", "none.db", "Hi"], "no such file"),
        (["run", "--limit", "turns", "Hi"], "NAME=N"),
        (["resume", "nothing"], "no run 'nothing'"),
    ],
)
def test_a_users_mistake_exits_with_2_and_says_what_to_do(retinue, arguments, told):
    done = retinue(*arguments)
    assert (done.status, done.out) == (2, "") and told in done.err


def test_check_draws_the_team(retinue):
    done = retinue("check", "--file-only")
    assert done.status == 0 and "├── billing  Refunds" in done.out and "tools: refund" in done.out
    assert "handoff -.-> tech" in retinue("check", "--mermaid").out


def test_with_no_team_here_it_is_the_built_in_one(retinue, tmp_path):
    (tmp_path / "empty").mkdir()
    drawn = retinue("check", "--file-only", cwd=tmp_path / "empty").out
    assert "analyst" in drawn and "writer" in drawn


def test_init_copies_an_application_that_runs_and_never_overwrites_one(retinue, provider, tmp_path):
    provider.script = {"auditor": [call("check_compliance", last=5), lambda request: request.last]}
    assert retinue("init", "mine").status == 0
    assert "wash sale" in retinue("run", "Check compliance", cwd=tmp_path / "mine").out
    assert retinue("init", "mine").status == 2


def test_files_are_saved_with_the_run_or_later_without_resuming_it(retinue, provider, tmp_path):
    (tmp_path / "team.yaml").write_text(TEAM.replace('"shop:refund"', "write_file"))
    provider.script = {"billing": [call("write_file", path="a/b.md", content="Hi"), Refusal(400)]}
    assert retinue("run", "--id", "r", "--out", "now", "invoice").status == 1
    assert retinue("files", "r", "--out", "later").out.startswith("later/a/b.md  2 bytes")
    assert [(tmp_path / folder / "a/b.md").read_text() for folder in ("now", "later")] == ["Hi"] * 2


@pytest.fixture
def approving(team, tmp_path, provider):
    (tmp_path / "team.yaml").write_text(TEAM.replace("tools:", "approve: refund, tools:"))
    provider.script = {"billing": [call("refund", order=1), "Fine."]}


def test_chat_shows_the_approval_that_its_first_line_would_answer(retinue, approving):
    assert retinue("run", "invoice", "--thread", "t").status == 3
    shown = retinue("chat", "--thread", "t", stdin="no\n").out
    assert shown == 'billing: Approve refund with {"order": 1}? Answer yes or no.\nFine.\n'


@pytest.fixture
def asked_in_chat(approving, tmp_path):
    """A chat on a terminal that waits for an approval. "ok" was typed before it was shown."""
    keys, terminal = pty.openpty()
    os.write(keys, b"invoice\nok\n")
    command = [sys.executable, "-m", "retinue", "chat", "--thread", "t"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=terminal, stdout=subprocess.PIPE) as chat:
        try:
            assert b"Approve refund" in chat.stdout.readline()
            yield lambda line: (os.write(keys, line), chat.stdout.readline())[1]
        finally:
            chat.kill()
            os.close(keys)
            os.close(terminal)


def test_chat_takes_nothing_that_was_typed_ahead_as_an_approval(asked_in_chat, provider):
    assert asked_in_chat(b"only half\n") == b"Fine.\n"
    assert "neither approved nor refused it: only half" in str(provider.requests[-1].messages)


def test_chat_answers_the_run_that_it_showed_and_no_later_one(asked_in_chat, provider, retinue):
    provider.script = {"billing": [call("refund", order=2), "Fine."]}
    later = retinue(
        "run", "Another", "--thread", "t", "--id", "later", "--result-type", "builtins:int"
    )
    assert later.status == 3 and asked_in_chat(b"yes\n") == b"Fine.\n"
    assert retinue("follow", "later").status == 3

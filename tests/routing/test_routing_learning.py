"""Candidates for examples: how they arise, and how they are kept."""

import json
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from desk import desk
from langchain_core.embeddings import DeterministicFakeEmbedding

from retinue import Agent, InputError, StoreError, Team
from retinue.core.identity import Identity
from retinue.core.routing import Routing
from retinue.routing import example_store
from retinue.routing.router import Router
from retinue.storage.items import ItemStore
from retinue.testing import ScriptedModel, ask_user, handoff

AGENTS = [Agent("billing", "Money", examples=["Refund me"]), Agent("tech", "Bugs")]
FIXTURES = Path(__file__).parents[1] / "fixtures"
FAKE = DeterministicFakeEmbedding(size=64)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RETINUE_CACHE", str(tmp_path / "cache"))


NOBODY = Identity(None, None)


def router(home=None, learn=True, agents=AGENTS):
    return Router(agents, Routing(embeddings=FAKE, learn=learn), home)


def noted(examples):
    return [(example.text, example.agent, example.source) for example in examples]


def test_runs_leave_candidates_that_route_once_accepted():
    script = {
        "supervisor": [handoff("tech"), ask_user("Which?"), handoff("billing")],
        "*": lambda seen: "Done.",
    }
    team = Team(AGENTS, model=ScriptedModel(script), routing={"embeddings": FAKE, "learn": True})
    team.run("The screen flickers")
    team.resume(team.run("My voucher was refused").id, "Billing")
    first, second = team.examples.candidates()
    assert noted([first, second]) == [
        ("The screen flickers", "tech", "model"),
        ("My voucher was refused", "billing", "clarification"),
    ]
    assert team.route("The screen flickers").agent is None
    team.examples.accept(first.id)
    assert team.route("The screen flickers").agent == "tech"
    team.examples.drop(first.id)
    assert team.route("The screen flickers").agent is None


def test_nothing_is_kept_unless_learning_is_on(tmp_path):
    quiet = router(tmp_path / "store", learn=False)
    quiet.observe("The screen flickers", "tech", "model", who=NOBODY)
    assert quiet.examples.candidates() == []
    assert not (tmp_path / "store").exists()


def test_repeats_follow_ups_and_dropped_requests_are_not_proposed():
    learner = router()
    for text in ("It froze", "it  FROZE", "and the other one?", "word " * 300, " "):
        learner.observe(text, "tech", "model", who=NOBODY)
    [only] = learner.examples.candidates()
    learner.examples.drop(only.id)
    learner.observe("It froze", "tech", "model", who=NOBODY)
    assert learner.examples.candidates() == []


def test_an_accepted_correction_outranks_a_declared_example():
    learner = router()
    learner.examples.accept(learner.examples.correct("Refund me", "TECH").id)
    assert learner.decide("Refund me").agent == "tech"


@pytest.mark.parametrize("encoder_works", [True, False])
def test_an_accepted_correction_outranks_a_rule(tmp_path, encoder_works):
    agents = [Agent("billing", "Money", keywords="invoice"), Agent("tech", "Bugs")]
    team = Team(agents, routing={"embeddings": FAKE if encoder_works else tmp_path})
    correction = team.examples.correct("The invoice page crashes", "tech")
    assert team.route("The invoice page crashes").agent == "billing"
    team.examples.accept(correction.id)
    assert team.route("The invoice page crashes").agent == "tech"
    assert team.route("the invoice  page crashes!").agent == "tech"
    assert team.route("Where is my invoice?").agent == "billing"
    team.examples.drop(correction.id)
    assert team.route("The invoice page crashes").agent == "billing"


def test_the_cached_fit_holds_no_words_and_can_be_cleared_without_numpy(tmp_path):
    learner = router()
    learner.examples.accept(learner.examples.correct("Zebediah cannot log in", "tech").id)
    learner.decide("Anything")
    [fit] = (tmp_path / "cache").rglob("*.npz")
    assert b"Zebediah" not in fit.read_bytes().replace(b"\0", b"")
    script = "import sys; sys.modules['numpy'] = None; import retinue.routing.cache as c; c.clear()"
    subprocess.run([sys.executable, "-c", script + "; c.clear()"], check=True)
    assert not fit.exists()


def test_a_wrong_id_or_agent_changes_nothing():
    examples = router().examples
    good = examples.correct("It froze", "tech")
    with pytest.raises(InputError, match="no example nope"):
        examples.accept(good.id, "nope")
    with pytest.raises(InputError, match="Did you mean tech"):
        examples.correct("It broke", "teck")
    assert (examples.candidates(), examples.accepted()) == ([good], [])


def test_the_oldest_of_the_models_candidates_make_room(monkeypatch):
    monkeypatch.setattr(example_store, "MAX_CANDIDATES", 2)
    learner = router()
    for text, source in [("first", "correction"), ("second", "model"), ("third", "model")]:
        learner.observe(text, "tech", source, who=NOBODY)
    assert [example.text for example in learner.examples.candidates()] == ["first", "third"]


def test_routers_that_share_a_home_share_what_is_learned(tmp_path):
    watcher = router(tmp_path)
    assert watcher.decide("Fault 3").agent is None
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda n: router(tmp_path).observe(f"Fault {n}", "tech", "model", who=NOBODY),
                range(16),
            )
        )
    reviewer = router(tmp_path).examples
    reviewer.accept(*(example.id for example in reviewer.candidates()))
    assert len(watcher.examples.accepted()) == 16
    assert watcher.decide("Fault 3").agent == "tech"
    assert router(tmp_path, agents=[Agent("other", "Another team")]).examples.accepted() == []


def store_with(home, script):
    with closing(sqlite3.connect(home / "examples.sqlite")) as db:
        db.executescript(script)


def test_format_1_is_still_read(tmp_path):
    store_with(tmp_path, (FIXTURES / "examples-v1.sql").read_text())
    old = router(tmp_path)
    old.observe("Lovely weather", "tech", "model", who=NOBODY)
    assert noted(old.examples.accepted()) == [("My voucher was refused", "billing", "correction")]
    assert noted(old.examples.candidates()) == [("The screen flickers", "tech", "model")]
    assert not (tmp_path / "examples.sqlite").exists()


def items_with(home, **changes):
    with ItemStore(home).open() as store:
        for item in json.loads((FIXTURES / "examples-v3.json").read_text()):
            store.put(tuple(item["namespace"]), item["key"], item["value"] | changes)


def test_format_3_is_read(tmp_path):
    items_with(tmp_path)
    assert router(tmp_path).decide("My voucher was refused").reason == "It is an accepted example."
    assert noted(router(tmp_path).examples.candidates()) == [
        ("The screen flickers", "tech", "model")
    ]


def test_a_newer_format_is_refused(tmp_path):
    items_with(tmp_path, version=4)
    with pytest.raises(StoreError, match="A newer Retinue"):
        router(tmp_path).examples.candidates()


def test_all_the_candidates_that_there_is_room_for_are_moved_and_accepted_at_once(tmp_path):
    rows = ", ".join(f"('{n}', 'Fault {n}', 'tech', 'model', 'candidate')" for n in range(4_999))
    store_with(tmp_path, (FIXTURES / "examples-v1.sql").read_text())
    store_with(tmp_path, f"INSERT INTO examples (id, text, agent, source, status) VALUES {rows}")
    examples = router(tmp_path).examples
    waiting = examples.candidates()
    assert [each.id for each in waiting[1:]] == [str(n) for n in range(4_999)]
    examples.accept(*(each.id for each in waiting))
    assert (examples.candidates(), examples.accepted()[1:]) == ([], waiting)


@pytest.mark.parametrize("file", ["examples.sqlite", "memory.sqlite"])
def test_a_damaged_store_does_not_stop_routing(tmp_path, caplog, file):
    (tmp_path / file).write_text("not a database, " * 20)
    damaged = router(tmp_path)
    damaged.observe("It froze", "tech", "model", who=NOBODY)
    assert damaged.decide("Refund me").agent == "billing"
    assert caplog.text.count("move the file away") == 1


def test_without_the_extra_a_run_ends_well_and_the_log_says_what_to_install(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("retinue.storage.items.find_spec", lambda _: None)
    team, _ = desk(
        {"supervisor": [handoff("tech")], "tech": ["Ok."]}, routing={"learn": True}, store=tmp_path
    )
    assert team.run("The screen flickers").answer == "Ok."
    assert '"routing" extra. Install it' in caplog.text


def test_runs_propose_no_follow_up_and_nothing_that_was_dropped():
    script = {
        "billing": lambda _: handoff("tech"),
        "supervisor": lambda _: handoff("tech"),
        "tech": lambda _: "Ok.",
    }
    team, _ = desk(script, routing={"learn": True})
    team.run("The invoice page stays blank", thread="t")
    team.run("Can you fix it for me?", thread="t")
    (candidate,) = team.examples.candidates()
    team.examples.drop(candidate.id)
    team.run("The invoice page stays blank")
    assert team.examples.candidates() == []


def test_no_request_waits_while_another_process_has_changed_the_examples(tmp_path, monkeypatch):
    serving, may_end = router(tmp_path), threading.Event()
    asked = "My voucher was refused today"
    before = serving.decide(asked).scores
    fit = serving._tier._fit
    monkeypatch.setattr(serving._tier, "_fit", lambda examples: may_end.wait() and fit(examples))
    reviewer = router(tmp_path).examples
    reviewer.accept(reviewer.correct("My voucher was refused", "tech").id)
    try:
        assert serving.decide(asked).scores == before
        assert serving.decide("My voucher was refused").agent == "tech"
    finally:
        may_end.set()
    serving._tier.refit()
    assert serving.decide(asked).scores["tech"] > before["tech"]

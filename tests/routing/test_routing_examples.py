"""Routing by examples, with the real encoder. The sentences are model-written."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings

from retinue import Agent, Team
from retinue.core.routing import Routing
from retinue.routing.router import Router
from retinue.testing import ScriptedModel

BILLING = Agent(
    "billing",
    "Invoices, refunds and charges",
    examples=[
        "I was charged twice",
        "Send me last month's invoice",
        "I want my money back",
        "Why is my bill higher than usual?",
        "Update the card that I pay with",
    ],
)
TECH = Agent(
    "tech",
    "Bugs, errors and logins",
    examples=[
        "The app crashes when I open it",
        "I can't log in",
        "The page shows an error",
        "Reset my password",
        "Uploads are very slow",
    ],
)
LEGAL = Agent("legal", "Contracts, privacy and personal data")


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RETINUE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def desk(encoder):
    return Router([BILLING, TECH, LEGAL], Routing(), None)


@pytest.mark.parametrize(
    ("text", "agent"),
    [
        ("You billed me two times this month", "billing"),
        ("Could I get a refund?", "billing"),
        ("Hi there, I need a copy of my invoice. Thanks a lot!", "billing"),
        ("My login doesn't work", "tech"),
        ("The app keeps crashing and I don't know why", "tech"),
    ],
)
@pytest.mark.parametrize("in_thread", [False, True])
def test_a_request_like_an_agents_examples_goes_to_it(desk, text, agent, in_thread):
    decision = desk.decide(text, in_thread=in_thread)
    assert (decision.agent, decision.by) == (agent, "examples")
    assert next(iter(decision.scores)) == agent
    assert list(decision.scores.values()) == sorted(decision.scores.values(), reverse=True)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Who won the cup in 1998?", "not close enough"),
        ("Help", "not close enough"),
        ("and the other one?", "follow-up"),
        ("What about the invoice before?", "follow-up"),
        ("I was charged twice, and also tell me a good name for a parrot", "several things"),
        ("I was charged twice. " * 40, "longer than the 128 tokens"),
        ("I was charged twice " + "x" * 199_000, "longer than the 128 tokens"),
        ("С меня дважды списали деньги", "multilingual"),
        ("Mir wurde zweimal Geld abgebucht", "multilingual"),
        ("What does the contract say about my personal data?", "legal, which has no examples"),
        ("💸 \ud800", "no words"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_it_abstains_and_says_why(desk, text, reason):
    decision = desk.decide(text)
    assert (decision.agent, decision.by) == (None, None)
    assert reason in decision.reason
    assert set(decision.scores) == {"billing", "tech", "legal"}


@pytest.mark.parametrize("joiner", [" and ", ". Also, ", "; ", "\n", " then ", ", "])
def test_two_intents_are_left_to_be_split(desk, joiner):
    assert desk.decide(f"Send me my invoice for last month{joiner}fix my login").agent is None


def test_in_a_thread_a_pronoun_makes_a_follow_up(desk):
    assert desk.decide("Send me the invoice for it").agent == "billing"
    assert "follow-up" in desk.decide("Send me the invoice for it", in_thread=True).reason


def test_a_lone_agent_with_examples_does_not_take_everything(encoder):
    team = Team([BILLING, Agent("tech", TECH.description)])
    assert team.route("Could I get a refund?").agent == "billing"
    assert [team.route(text).agent for text in TECH.examples] == [None] * 5


def test_a_run_routed_by_examples_costs_no_supervisor_call(encoder):
    with ScriptedModel({"billing": ["Refunded."]}) as model:
        run = Team([BILLING, TECH, LEGAL], model=model).run("You billed me two times")
    assert (run.route.agent, run.route.by, run.usage.model_calls) == ("billing", "examples", 1)


def test_a_higher_margin_routes_less(encoder):
    strict = Team([BILLING, TECH, LEGAL], routing={"margin": 1})
    assert strict.route("Could I get a refund?").agent is None


def test_an_agents_broad_subject_is_not_enough(encoder):
    examples = [
        "I lost my card",
        "My card is lost",
        "I can't find my card anywhere",
        "I think I have lost my bank card",
        "My card has gone missing",
        "Help, I misplaced my card",
    ]
    team = Team([Agent("lost_card", "Lost cards", examples=examples), TECH])
    assert team.route("I seem to have lost my debit card").agent == "lost_card"
    stray = team.route("When does my card expire?")
    assert stray.scores["lost_card"] - max(stray.scores["tech"], 0) > Routing().margin
    assert stray.agent is None
    assert "not close enough" in stray.reason


def test_examples_from_one_template_still_take_other_words(encoder):
    orders = Agent(
        "orders", "Orders", examples=[f"Where is my order {n}?" for n in range(100, 300)]
    )
    assert Team([orders, TECH]).route("Track my order").agent == "orders"


def test_a_shortlist_finds_each_intent(desk):
    assert desk.shortlist("You took too much from me", desk.names, 1) == ["billing"]
    assert desk.shortlist("Is my data safe under GDPR?", desk.names, 1) == ["legal"]
    assert set(desk.shortlist("Refund me and fix my login", desk.names, 2)) == {"billing", "tech"}


def test_threads_get_the_same_decisions(desk):
    texts = [*BILLING.examples, *TECH.examples] * 3
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(desk.decide, texts)) == [desk.decide(text) for text in texts]


def test_overlap_and_too_few_examples_are_warned_of(desk):
    assert desk.warnings() == [
        "Too few examples: legal (0). Give each agent 5 or more, in varied words."
    ]
    twin = Agent(
        "payments", "Money", examples=["I was charged twice", "Email me the invoice for last month"]
    )
    _, shared, overlap = Router([BILLING, twin], Routing(), None).warnings()
    assert shared.startswith('billing and payments share "i was charged twice"')
    assert overlap.startswith("billing and payments overlap")


class Counting(Embeddings):
    def __init__(self, size=64):
        self.fake, self.texts, self.down = DeterministicFakeEmbedding(size=size), [], False

    def embed_documents(self, texts):
        if self.down:
            raise ConnectionError("the service is down")
        self.texts += texts
        return self.fake.embed_documents(texts)

    def embed_query(self, text):
        return self.embed_documents([text])[0]


def embedded_by(embeddings, *agents):
    team = Team(agents, routing={"embeddings": embeddings})
    assert team.route("I was charged twice").agent == "billing"
    return embeddings.texts


def test_a_second_start_embeds_only_what_is_new(tmp_path, monkeypatch):
    monkeypatch.setenv("RETINUE_CACHE", str(tmp_path))
    assert "I can't log in" in embedded_by(Counting(), BILLING, TECH)
    assert "I can't log in" not in embedded_by(Counting(), BILLING, TECH)
    more = Agent("tech", TECH.description, examples=[*TECH.examples, "It froze"])
    again = embedded_by(Counting(), BILLING, more)
    assert "It froze" in again
    assert "I can't log in" not in again
    assert "I can't log in" in embedded_by(Counting(size=65), BILLING, more)


@pytest.mark.parametrize("damage", [lambda b: b[:999], lambda b: b[:90_000] + b"?!" + b[90_002:]])
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("RETINUE_CACHE", str(tmp_path))
    embedded_by(Counting(), BILLING, TECH)
    [file] = tmp_path.rglob("*.npz")
    file.write_bytes(damage(file.read_bytes()))
    assert "I can't log in" in embedded_by(Counting(), BILLING, TECH)
    assert "I can't log in" not in embedded_by(Counting(), BILLING, TECH)


def test_a_cache_that_cannot_be_written_is_no_obstacle(monkeypatch):
    monkeypatch.setenv("RETINUE_CACHE", str(Path(__file__, "not-a-folder")))
    assert embedded_by(Counting(), BILLING, TECH)


def test_an_encoder_that_cannot_load_warns_once_and_abstains(tmp_path, caplog):
    team = Team([BILLING, TECH], routing={"embeddings": tmp_path})
    assert [team.route("I was charged twice").agent for _ in range(2)] == [None, None]
    [warning] = [record for record in caplog.records if record.levelno == logging.WARNING]
    assert "has no tokenizer.json" in warning.getMessage()


def test_routing_recovers_when_the_encoder_does():
    embeddings = Counting()
    team = Team([BILLING, TECH], routing={"embeddings": embeddings})
    picks = []
    for embeddings.down in (False, True, False):
        picks.append(team.route("I was charged twice").agent)
    assert picks == ["billing", None, "billing"]


def test_a_missing_extra_is_named(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert Team([BILLING], routing={"embeddings": tmp_path}).route("Refund me").agent is None
    assert '"routing" extra. Install it' in caplog.text

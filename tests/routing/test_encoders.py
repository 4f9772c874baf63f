"""Encoders in safetensors, and routing across languages."""

import pytest
from huggingface_hub import hf_hub_download

from retinue import Agent, ConfigError
from retinue.core.routing import Routing
from retinue.routing import fit
from retinue.routing.bert import Bert
from retinue.routing.encoder import load_encoder
from retinue.routing.router import LastSpecialist, Router

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
BILLING = ["I was charged twice", "Send me my invoice", "I want my money back", "Why this fee?"]
TECH = ["The app crashes", "I can't log in", "The page shows an error", "My password is refused"]


@pytest.fixture(scope="module")
def desk():
    try:
        load_encoder("multilingual")
    except (ConfigError, OSError) as error:
        pytest.skip(f"The multilingual encoder cannot be downloaded: {error}")
    agents = [Agent("billing", "Money", examples=BILLING), Agent("tech", "Bugs", examples=TECH)]
    return Router(agents, Routing(embeddings="multilingual"), None)


def test_a_bert_on_numpy_gives_the_vectors_of_its_onnx_export(encoder, tmp_path):
    texts = ["I was charged twice for order 1047", "Hi", "The app crashes at the start"]
    try:  # in a folder of their own, since the repository may offer ONNX as well
        for name in "tokenizer.json", "config.json", "model.safetensors":
            (tmp_path / name).symlink_to(hf_hub_download(ENGLISH, name))
    except OSError as error:
        pytest.skip(f"{ENGLISH} cannot be downloaded: {error}")
    assert (load_encoder(tmp_path).embed(texts) * encoder.embed_examples(texts)).sum(1).min() > 0.98


def test_another_kind_of_model_is_refused_with_the_way_out():
    with pytest.raises(ConfigError, match=r"this is mpnet.*Export it to ONNX"):
        Bert("model.safetensors", {"model_type": "mpnet", "hidden_act": "gelu"})


@pytest.mark.parametrize(
    ("text", "agent"),
    [
        ("Bitte schicken Sie mir meine Rechnung", "billing"),
        ("Quiero que me devuelvan el dinero", "billing"),
        ("La page affiche une erreur", "tech"),
        ("我无法登录", "tech"),
        ("Wer hat 1998 den Pokal gewonnen?", None),
    ],
)
def test_english_examples_route_other_languages(desk, text, agent):
    assert desk.decide(text).agent == agent


def test_thanks_never_move_a_thread_though_an_example_is_just_like_them(encoder):
    tech = Agent("tech", "Bugs", examples=[*TECH, "Thanks very much for the help"])
    router = Router([Agent("billing", "Money", examples=BILLING), tech], Routing(), None)
    assert router.decide("Thanks so much for your help").agent == "tech"
    assert (
        router.stay_or_move("Thanks so much for your help", LastSpecialist("billing", True)).by
        == "thread"
    )


def test_past_the_sample_size_a_fit_gives_nearly_the_same_scores(encoder, monkeypatch):
    rows = [(text, "billing") for text in BILLING * 2] + [(text, "tech") for text in TECH]
    lesson = fit.TrainingSet.of(["billing", "tech"], rows, multilingual=False)
    vectors, asked = encoder.embed_examples(lesson.texts), ["You billed me two times", "Who won?"]
    exact = fit.Fit(lesson, vectors)
    monkeypatch.setattr(fit, "MOST_WEIGHTED", 400)
    sampled, points = fit.Fit(lesson, vectors), exact.place(encoder.embed(asked))
    assert sampled.weights.any(axis=0).sum() == 400
    likeness = exact.likeness(asked, points)
    assert sampled.scores(likeness) == pytest.approx(exact.scores(likeness), abs=0.1)

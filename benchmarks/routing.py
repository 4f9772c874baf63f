"""Measures routing by examples, with default settings. docs/benchmarks.md has the results.

    python benchmarks/routing.py DATA quality [--peer PYTHON] [--only WORD]
                                              [--margin 0.34] [--embeddings REPOSITORY]
    python benchmarks/routing.py DATA learning
    python benchmarks/routing.py DATA scale [--examples 20000]

DATA holds clinc-train.jsonl, clinc-val.jsonl and banking77-train.jsonl. PYTHON is an interpreter
that has semantic-router. Tune with --dev, which leaves the reported splits unseen.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from routing_sets import Data, Trial

from retinue.core.identity import Identity
from retinue.core.routing import Routing
from retinue.routing.encoder import Matrix, load_encoder
from retinue.routing.fit import background
from retinue.routing.router import Router
from retinue.routing.words import terms

OUT_OF_SCOPE_SHARE = 0.18
RESAMPLES = 1_000
MODEL_ERROR = 0.03  # of the simulated supervisor

Picks = Sequence[str | None]


class Tally:
    """Sums over trials. Out-of-scope requests are weighted to their share."""

    def __init__(self) -> None:
        self._by_text: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(7))

    def add(self, trial: Trial, picks: Picks) -> None:
        """The picks are for `asked(trial)`."""
        inside, outside = len(trial.requests), len(trial.out_of_scope)
        for place, (text, pick) in enumerate(zip(asked(trial), picks, strict=True)):
            kind = (place >= inside) + (place >= inside + outside)
            self._by_text[text][2 * kind : 2 * kind + 2] += 1, bool(pick)
            self._by_text[text][-1] += place < inside and pick == trial.requests[place][1]

    def __str__(self) -> str:
        """With 95% intervals. Trials share requests, so each is resampled with all its picks."""
        counts, rng = np.array(list(self._by_text.values())), np.random.default_rng(0)
        again = [_figures(rng.poisson(size=len(counts)) @ counts) for _ in range(RESAMPLES)]
        lows, highs = np.percentile(again, [2.5, 97.5], axis=0)
        names = "precision", "coverage", "out of scope routed", "two intents routed"
        rows = zip(names, _figures(counts.sum(axis=0)), lows, highs, strict=True)
        return "  ".join(f"{name} {x:.2%} ({low:.1%} to {high:.1%})" for name, x, low, high in rows)


def _figures(counts: np.ndarray) -> tuple[float, ...]:
    covered, strays, split = counts[1:6:2] / np.maximum(counts[0:6:2], 1)
    routed = covered + strays * OUT_OF_SCOPE_SHARE / (1 - OUT_OF_SCOPE_SHARE)
    return counts[-1] / counts[0] / (routed or 1), covered, strays, split


def _share(items: Sequence[object]) -> float:
    return sum(map(bool, items)) / (len(items) or 1)


def asked(trial: Trial) -> list[str]:
    return [text for text, _ in trial.requests] + trial.out_of_scope + trial.two_intents()


def quality(data: Data, seeds: range, peer: str | None, only: str, settings: Routing) -> None:
    rows = data.train + data.validation + data.banking
    copied = {(*terms(row["text"]),) for row in rows} & {(*terms(text),) for text in background()}
    assert not copied, f"These background sentences are rows of the data: {copied}"
    for name, draw in data.sets().items():
        if only not in name:
            continue
        tallies: dict[str, Tally] = {}
        milliseconds: list[float] = []
        for trial in map(draw, seeds):
            picks = {"Retinue": _retinue(trial, settings, milliseconds)}
            if peer:
                coverage = _share(picks["Retinue"][: len(trial.requests)])
                picks |= {"plain kernel ridge": _plain_ridge(trial)} | _peer(trial, peer, coverage)
            for method, found in picks.items():
                tallies.setdefault(method, Tally()).add(trial, found)
        print(name, *(f"  {method:32}{tally}" for method, tally in tallies.items()), sep="\n")
        median, p95, p99 = np.percentile(milliseconds, [50, 95, 99])
        print(
            f"  ms of CPU for a decision: mean {np.mean(milliseconds):.1f}, median {median:.1f}, "
            f"95% {p95:.1f}, 99% {p99:.1f}, most {max(milliseconds):.1f}",
            flush=True,
        )


def _retinue(trial: Trial, settings: Routing, milliseconds: list[float]) -> Picks:
    router = Router(trial.agents(), settings, None)
    router.decide("Load the encoder and fit")
    time.sleep(0.3)  # the threads that solved the fit spin for a moment
    picks = []
    for text in asked(trial):
        start = time.process_time()
        picks.append(router.decide(text).agent)
        if len(picks) <= len(trial.requests) + len(trial.out_of_scope):
            milliseconds.append(1000 * (time.process_time() - start))
    return picks


@cache
def _vector(text: str) -> Matrix:
    return load_encoder(Routing().embeddings).embed([text])[0]


def _vectors(texts: Sequence[str]) -> Matrix:
    return np.array([_vector(text) for text in texts])


def _plain_ridge(trial: Trial) -> Picks:
    """Sentence vectors alone, a third of the background, margin 0.35 and no clause check."""
    names = list(trial.examples)
    examples = _vectors([text for texts in trial.examples.values() for text in texts])
    labels = [i for i, name in enumerate(names) for _ in trial.examples[name]]
    generic = _vectors(background()[::3])
    points = np.concatenate([examples, generic[(generic @ examples.T).max(axis=1) < 0.5]])
    targets = np.zeros((len(points), len(names) + 1))  # the spare column is the floor of 0
    targets[range(len(labels)), labels] = 1
    kernel = np.exp(2 * (points @ points.T - 1)) + 0.05 * np.eye(len(points))
    scores = np.exp(2 * (_vectors(asked(trial)) @ points.T - 1)) @ np.linalg.solve(kernel, targets)
    sure = np.diff(np.sort(scores)[:, -2:])[:, 0] >= 0.35
    return [names[i] if ok else None for i, ok in zip(scores.argmax(axis=1), sure, strict=True)]


def _peer(trial: Trial, python: str, coverage: float) -> dict[str, Picks]:
    """By default semantic-router never abstains, so it is also shown with two thresholds."""
    requests = asked(trial)
    texts = requests + [text for texts in trial.examples.values() for text in texts]
    with tempfile.TemporaryDirectory() as folder:
        job = {"examples": trial.examples, "requests": requests, "texts": texts}
        Path(folder, "job.json").write_text(json.dumps(job))
        np.save(Path(folder, "vectors.npy"), _vectors(texts))
        script = Path(__file__).with_name("routing_peer.py")
        found = json.loads(subprocess.check_output([python, script, folder]))
    matched = np.quantile([sure for _, sure in found[: len(trial.requests)]], 1 - coverage)
    bars = {"defaults": -np.inf, "threshold 0.5": 0.5, "same coverage": matched}
    return {
        f"semantic-router, {name}": [pick if sure >= bar else None for pick, sure in found]
        for name, bar in bars.items()
    }


def learning(data: Data, seeds: range) -> None:
    """What the router passes on, a fallible supervisor routes. Every candidate is accepted."""
    starts = {
        "CLINC, 10 x 10": lambda seed: data.clinc(seed, "agent", 10),
        "BANKING77, 77 x 5": lambda seed: data.bank(seed, 5),
    }
    for name, draw in starts.items():
        served = [0, 250, 1000, 3000]
        tallies = [Tally() for _ in served]
        for seed in seeds[:2]:
            trial, rng = draw(seed), random.Random(seed)
            router = Router(trial.agents(), Routing(learn=True), None)
            traffic = rng.sample(trial.unused, min(served[-1], len(trial.unused)))
            for tally, start, end in zip(tallies, [0, *served[:-1]], served, strict=True):
                for text, agent in traffic[start:end]:
                    if router.decide(text).agent is None:
                        erred = rng.random() < MODEL_ERROR
                        picked = rng.choice(router.names) if erred else agent
                        router.observe(text, picked, "model", who=Identity(None, None))
                router.examples.accept(*(found.id for found in router.examples.candidates()))
                tally.add(trial, [router.decide(text).agent for text in asked(trial)])
        lines = (f"  after {n:>5} requests  {t}" for n, t in zip(served, tallies, strict=True))
        print(name, *lines, sep="\n", flush=True)


def scale(data: Data, count: int) -> None:
    """CLINC's 10 domains and, for more examples than those have, BANKING77 as one more agent."""
    trial = data.clinc(0, "agent", min(count // 10, 1_500))
    if extra := [row["text"] for row in data.banking[: max(count - 15_000, 0)]]:
        trial.examples["bank_support"] = extra
    load_encoder(Routing().embeddings)
    for label in ("first start", "cached start"):
        start, cpu = time.perf_counter(), time.process_time()
        Router(trial.agents(), Routing(), None).decide("Load and fit")
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        print(f"{label}: {seconds:.1f} s, and {cpu:.1f} s of CPU")
    milliseconds, tally = list[float](), Tally()
    tally.add(trial, _retinue(trial, Routing(), milliseconds))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"peak {peak:.0f} MB, {np.mean(milliseconds):.1f} ms a decision; {tally}")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["quality", "learning", "scale"])
    parser.add_argument("--peer")
    parser.add_argument("--only", default="")
    parser.add_argument("--margin", type=float, default=Routing().margin)
    parser.add_argument("--embeddings", default=Routing().embeddings)
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--examples", type=int, default=20_000)
    args = parser.parse_args()
    data = Data(args.data, final=not args.dev)
    first = 1 if args.dev else 101
    seeds = range(first, first + args.seeds)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RETINUE_CACHE"] = scratch
        if args.part == "quality":
            settings = Routing(embeddings=args.embeddings, margin=args.margin)
            quality(data, seeds, args.peer, args.only, settings)
        elif args.part == "learning":
            learning(data, seeds)
        else:
            scale(data, args.examples)


if __name__ == "__main__":
    main()

"""Teams and labelled requests, drawn from CLINC150 and BANKING77 for benchmarks/routing.py."""

import json
import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from retinue.core.agent import Agent

JOINERS = (" and ", ". ", ". Also, ", ", and also ", " and then ", ", ", "; ", " plus ")

Groups = dict[str, list[str]]


@dataclass
class Trial:
    examples: Groups
    requests: list[tuple[str, str]]
    out_of_scope: list[str] = field(default_factory=list)
    unused: list[tuple[str, str]] = field(default_factory=list)

    def agents(self) -> list[Agent]:
        """Each is described by its label alone."""
        return [
            Agent(name, name.replace("_", " "), examples=examples)
            for name, examples in self.examples.items()
        ]

    def two_intents(self, count: int = 400) -> list[str]:
        """Requests for two different agents, joined into one."""
        rng, joined = random.Random(0), list[str]()
        while len({agent for _, agent in self.requests}) > 1 and len(joined) < count:
            (first, one), (second, other) = rng.sample(self.requests, 2)
            if one != other:
                joined.append(first.rstrip(".?! ") + JOINERS[len(joined) % len(JOINERS)] + second)
        return joined


class Data:
    """With `final`, CLINC's requests come from its validation file, which tuning never saw."""

    def __init__(self, folder: Path, final: bool) -> None:
        self.final = final
        self.train, self.validation, self.banking = (
            [json.loads(line) for line in (folder / f"{name}.jsonl").read_bytes().splitlines()]
            for name in ("clinc-train", "clinc-val", "banking77-train")
        )

    def sets(self) -> dict[str, Callable[[int], Trial]]:
        return {
            "CLINC, 10 x 100": lambda seed: self.clinc(seed, "agent", 100),
            "BANKING77, 77 x 20": lambda seed: self.bank(seed, 20),
            "CLINC intents, 150 x 10": lambda seed: self.clinc(seed, "intent", 10),
            "CLINC domains, 4 x 15": lambda seed: self.clinc(seed, "agent", 15, agents=4),
            "CLINC intents, 2 x 3": lambda seed: self.clinc(seed, "intent", 3, agents=2),
            "CLINC intents, 1 x 10": lambda seed: self.clinc(seed, "intent", 10, agents=1),
            "BANKING77, 6 x 10": lambda seed: self.bank(seed, 10, agents=6),
            "CLINC, 3 x 20 and 3 x 0": lambda seed: _untaught(self.clinc(seed, "agent", 20, 6), 3),
            "BANKING77, 1 x 10 and 3 x 0": lambda seed: _untaught(self.bank(seed, 10, 4), 3),
        }

    def clinc(self, seed: int, label: str, each: int, agents: int | None = None) -> Trial:
        rng = random.Random(seed)
        trial = _draw(_group(self.train, label), rng, each, agents, 300 if label == "agent" else 20)
        rows = self.validation if self.final else self.train
        if self.final:
            held_out = _group(rows, label)
            trial.requests = [(text, name) for name in trial.examples for text in held_out[name]]
        trial.out_of_scope += [row["text"] for row in rows if row["agent"] is None]
        return trial

    def bank(self, seed: int, each: int, agents: int | None = None) -> Trial:
        # 40 requests for each class, as in the set's own test file.
        return _draw(_group(self.banking, "agent"), random.Random(seed), each, agents, 40)


def _group(rows: list[dict[str, str]], label: str) -> Groups:
    groups: Groups = defaultdict(list)
    for row in rows:
        if row["agent"] is not None:
            groups[row[label]].append(row["text"].strip())
    return groups


def _draw(groups: Groups, rng: random.Random, each: int, agents: int | None, asked: int) -> Trial:
    """Requests of the classes that are left out of the team are out of scope."""
    names = rng.sample(sorted(groups), agents) if agents else sorted(groups)
    for name in names:
        rng.shuffle(groups[name])
    others = [text for name in groups if name not in names for text in groups[name]]
    return Trial(
        examples={name: groups[name][:each] for name in names},
        requests=[(text, name) for name in names for text in groups[name][each : each + asked]],
        out_of_scope=rng.sample(others, min(len(others), 200)),
        unused=[(text, name) for name in names for text in groups[name][each + asked :]],
    )


def _untaught(trial: Trial, count: int) -> Trial:
    """Take some agents' examples away. Their requests are now the ones that must not be routed."""
    bare = list(trial.examples)[:count]
    return Trial(
        examples={name: [] if name in bare else texts for name, texts in trial.examples.items()},
        requests=[(text, name) for text, name in trial.requests if name not in bare],
        out_of_scope=[text for text, name in trial.requests if name in bare],
    )

"""Teams and labelled requests, drawn from CLINC150 and BANKING77 for benchmarks/routing.py."""

import json
import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from retinue.core.agent import Agent

JOINERS = (" and ", ". ", ". Also, ", ", and also ", " and then ", ", ", "; ", " plus ")
FOLDS = 5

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
    """Examples come from the tuning half. With `final`, requests come from the other.

    CLINC's halves are its training and validation files, and BANKING77's are alternate rows.
    """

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
            "Left out: CLINC, 8 x 100": lambda seed: _fold(self.clinc(seed, "agent", 100), seed),
            "Left out: CLINC, 8 x 20": lambda seed: _fold(self.clinc(seed, "agent", 20), seed),
            "Left out: CLINC, 120 x 10": lambda seed: _fold(self.clinc(seed, "intent", 10), seed),
            "Left out: BANKING77, 62 x 20": lambda seed: _fold(self.bank(seed, 20), seed),
        }

    def clinc(self, seed: int, label: str, each: int, agents: int | None = None) -> Trial:
        held_out = _group(self.validation, label) if self.final else None
        asked = 300 if label == "agent" else 20
        trial = _draw(_group(self.train, label), held_out, seed, each, agents, asked)
        rows = self.validation if self.final else self.train
        trial.out_of_scope += [row["text"] for row in rows if row["agent"] is None]
        return trial

    def bank(self, seed: int, each: int, agents: int | None = None) -> Trial:
        held_out = _group(self.banking[1::2], "agent") if self.final else None
        # 40 requests for each class, as in the set's own test file.
        return _draw(_group(self.banking[::2], "agent"), held_out, seed, each, agents, 40)


def _group(rows: list[dict[str, str]], label: str) -> Groups:
    groups: Groups = defaultdict(list)
    for row in rows:
        if row["agent"] is not None:
            groups[row[label]].append(row["text"].strip())
    return groups


def _draw(
    groups: Groups, held_out: Groups | None, seed: int, each: int, agents: int | None, asked: int
) -> Trial:
    """Requests of the classes that are left out of the team are out of scope."""
    rng = random.Random(seed)
    names = rng.sample(sorted(groups), agents) if agents else sorted(groups)
    for name in names:
        rng.shuffle(groups[name])
    unused = {name: texts[each:] for name, texts in groups.items()}
    pool = {name: rng.sample(texts, len(texts)) for name, texts in (held_out or unused).items()}
    spare = unused if held_out else {name: texts[asked:] for name, texts in pool.items()}
    others = [text for name in pool if name not in names for text in pool[name]]
    return Trial(
        examples={name: groups[name][:each] for name in names},
        requests=[(text, name) for name in names for text in pool[name][:asked]],
        out_of_scope=rng.sample(others, min(len(others), 200)),
        unused=[(text, name) for name in names for text in spare[name]],
    )


def _fold(trial: Trial, seed: int) -> Trial:
    """Leave a fifth of the agents out of the team. Five seeds in a row leave each out once."""
    gone = random.Random(0).sample(list(trial.examples), len(trial.examples))[seed % FOLDS :: FOLDS]
    return Trial(
        examples={name: texts for name, texts in trial.examples.items() if name not in gone},
        requests=[(text, name) for text, name in trial.requests if name not in gone],
        out_of_scope=[text for text, name in trial.requests if name in gone],
    )


def _untaught(trial: Trial, count: int) -> Trial:
    """Take some agents' examples away. Their requests are now the ones that must not be routed."""
    bare = list(trial.examples)[:count]
    return Trial(
        examples={name: [] if name in bare else texts for name, texts in trial.examples.items()},
        requests=[(text, name) for text, name in trial.requests if name not in bare],
        out_of_scope=[text for text, name in trial.requests if name in bare],
    )

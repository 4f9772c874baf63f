"""Routing requests in other languages with English examples, on the xSID set.

    python benchmarks/languages.py XSID.jsonl [--dev] [--embeddings multilingual]

Its requests are translations of the same English ones. So they are routed in five folds, each with
up to 20 English examples for each agent from the other folds. Every other request is reported, and
with --dev the rest, for tuning.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from intervals import share

from retinue import Agent
from retinue.core.routing import Routing
from retinue.routing.router import Router

EXAMPLES, FOLDS = 20, 5


def routers(english: list[dict[str, str]], settings: Routing):
    """Each fold's router, and the places of the requests that it has not seen."""
    places = random.Random(0).sample(range(len(english)), len(english))
    for fold in range(FOLDS):
        held_out, examples = places[fold::FOLDS], defaultdict(list)
        for row in (english[place] for place in places if place not in held_out):
            examples[row["agent"]].append(row["text"])
        agents = [Agent(name, name, examples=texts[:EXAMPLES]) for name, texts in examples.items()]
        router = Router(agents, settings, None)
        router.decide("Load the encoder and fit")
        yield router, held_out


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--embeddings", default="multilingual")
    args = parser.parse_args()
    rows, tallies, seconds = defaultdict(list), defaultdict(Counter), []
    for row in map(json.loads, args.data.read_bytes().splitlines()):
        rows[row["language"]].append(row)
    for router, places in routers(rows["en"], Routing(embeddings=args.embeddings)):
        asked = [place for place in places if place % 2 != args.dev]
        for row in (each[place] for each in rows.values() for place in asked):
            start = time.perf_counter()
            pick = router.decide(row["text"]).agent
            seconds.append(time.perf_counter() - start)
            for name in [row["language"], *["not English"] * (row["language"] != "en")]:
                tallies[name].update(
                    asked=1, routed=int(bool(pick)), right=int(pick == row["agent"])
                )
    for name, tally in sorted(tallies.items()):
        precision = share(tally["right"], tally["routed"])
        print(f"{name}: precision {precision}, coverage {share(tally['routed'], tally['asked'])}")
    print(f"A decision takes {1000 * statistics.median(seconds):.0f} ms at the median.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RETINUE_CACHE"] = scratch
        main()

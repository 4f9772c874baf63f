"""Where the embedded model's time goes, once its saved prompts are in the cache.

python benchmarks/embedded.py chinook.sqlite
"""

import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from chinook import QUESTIONS

QUESTION_COUNT = 6


def ask(database, questions):
    """For each question, in one new process: its times, and what llama.cpp says that it did."""
    began = time.perf_counter()
    from retinue import Team
    from retinue.builtin import agents
    from retinue.models.local.runtime import Session

    completions, events = [], Session._events

    def noting(*arguments):
        for event in events(*arguments):
            if event.get("stop"):
                completions.append(event["timings"])
            yield event

    Session._events = noting
    team, measures = Team(agents(), model="local"), []
    for question in questions:
        first = {}
        run = team.run(
            question,
            files=database,
            tokens=True,
            on_event=lambda event: first.setdefault(event.type, time.perf_counter()),  # noqa: B023
        )
        assert run.status == "done", run.reason
        measures.append(
            {
                "s to the route": first["handed_off"] - began,
                "s to the answer's first token": first["token"] - began,
                "s in all": time.perf_counter() - began,
                "prompt tokens": run.usage.input_tokens,
                "of them read, not recalled": sum(c["prompt_n"] for c in completions),
                "s reading": sum(c["prompt_ms"] for c in completions) / 1000,
                "tokens written": sum(c["predicted_n"] for c in completions),
                "s writing": sum(c["predicted_ms"] for c in completions) / 1000,
            }
        )
        completions.clear()
        began = time.perf_counter()
    return measures


def apart(*arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(ask, *arguments).result()


def report(title, measures):
    print(title)
    for name in measures[0]:
        values = [measure[name] for measure in measures]
        print(f"  {statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f}) {name}")


if __name__ == "__main__":
    questions = [each["ask"] for each in QUESTIONS["held-back"][: QUESTION_COUNT + 1]]
    apart(sys.argv[1], questions[:1])  # fills the cache
    report("In a new process", [apart(sys.argv[1], [question])[0] for question in questions[1:]])
    report("In a process that has answered before", apart(sys.argv[1], questions)[1:])

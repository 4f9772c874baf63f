"""The pace of calls against simulated providers, on a simulated clock."""

import heapq
import random
from collections import Counter

import pytest

from retinue.core.pace import Pace


def by_the_second(limit_at):
    counts = Counter()

    def accepts(now):
        counts[int(now)] += 1
        return counts[int(now)] <= limit_at(now)

    return accepts


def accepted_and_refused(accepts, seconds):
    """The times of both, for 16 callers whose replies take 0.1 s."""
    pace, outcomes = Pace(), {True: [], False: []}
    waiting = [(caller / 250, False) for caller in range(16)]
    while (turn := heapq.heappop(waiting))[0] < seconds:
        now, is_its_turn = turn
        if not is_its_turn:
            heapq.heappush(waiting, (now + pace.wait(now), True))
            continue
        outcomes[accepted := accepts(now)].append(now)
        if not accepted:
            pace.refused(now)
        heapq.heappush(waiting, (now + (0.1 if accepted else 0.005), False))
    return outcomes[True], outcomes[False]


@pytest.mark.parametrize("limit", [5, 50])
def test_it_keeps_close_to_the_limit_with_few_refusals(limit):
    accepted, refused = accepted_and_refused(by_the_second(lambda _: limit), 60)
    assert len(accepted) > 0.95 * limit * 60 and len(refused) < 0.4 * len(accepted)


def test_it_recovers_when_the_limit_is_lifted():
    accepted, _ = accepted_and_refused(by_the_second(lambda now: 20 if now < 10 else 999), 40)
    assert sum(now > 39 for now in accepted) > 150


def test_refusals_that_are_not_about_the_rate_do_not_stall_it():
    draw = random.Random(0)
    accepted, _ = accepted_and_refused(lambda _: draw.random() > 0.15, 60)
    assert len(accepted) > 60 * 60

"""What a run takes over from the earlier runs of its thread."""

from collections.abc import Sequence
from itertools import islice

from retinue.core.record import RunRecord
from retinue.core.situation import EarlierCall, Exchange, Work

MOST_RECALLED = 8
"""The number of an agent's latest answers that it is shown together with their calls."""


def recalled_runs(history: Sequence[Exchange], agents: Sequence[str]) -> dict[int, str]:
    """The runs whose calls these agents are shown, by their places in the history."""
    latest_first = zip(reversed(range(len(history))), reversed(history), strict=True)
    own = ((n, each.run) for n, each in latest_first if each.agent in agents and each.run)
    return dict(sorted(islice(own, MOST_RECALLED)))


def work_behind_answer(record: RunRecord) -> Work:
    """The root task's last holder, and its finished calls."""
    root = record.root
    if root.replied and root.replied.agent == root.agent and (inner := root.replied.inner):
        return Work([root.agent, *inner.holders], inner.calls)
    made = (call for call in root.holder_calls if call.name not in ("ask_user", "read_result"))
    calls = [
        EarlierCall(call.id, call.name, call.arguments, done.result, bool(done.fault))
        for call in made
        if (done := call.outcome) and done.fault not in ("mistake", "unknown_agent")
    ]
    return Work([root.agent], calls)

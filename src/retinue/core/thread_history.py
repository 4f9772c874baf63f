"""What a run takes over from the earlier runs of its thread."""

from collections.abc import Sequence

from retinue.core.record import RunRecord
from retinue.core.run import RunSummary
from retinue.core.situation import EarlierCall, Exchange
from retinue.core.task_record import Turn

MOST_RECALLED = 8
"""Of an agent's earlier answers, the latest so many come with their calls."""


MOST_UNSUMMARISED = 64
"""However short they are, more exchanges than these are summarised."""

WINDOW = 80
"""A run reads so many of its thread's runs, if a summary among them covers the rest."""


def is_summarised_before(runs: Sequence[RunSummary]) -> bool:
    """Whether one of these runs holds a summary of all the runs before the first."""
    return any(run.recap and place + run.recap[0] >= 0 for place, run in enumerate(runs))


def within_window(earlier: Sequence[RunSummary]) -> Sequence[RunSummary]:
    return earlier[-WINDOW:] if is_summarised_before(earlier[-WINDOW:]) else earlier


def exchanges_of(earlier: Sequence[RunSummary]) -> list[Exchange]:
    return [
        Exchange(r.request, r.answer or f"(No answer: that run is {r.status}.)", r.agent, r.id)
        for r in earlier
    ]


def recalled_runs(history: Sequence[Exchange], agents: Sequence[str]) -> dict[int, str]:
    """The runs whose calls these agents are shown, by their places in the history."""
    own = [(n, each.run) for n, each in enumerate(history) if each.run and each.agent in agents]
    return dict(own[-MOST_RECALLED:])


def calls_behind_answer(record: RunRecord, place: int) -> list[EarlierCall]:
    """The finished calls of the root task's last holder, with ids that no other run's have."""
    turns = (entry for entry in record.root.transcript if isinstance(entry, Turn))
    made = (
        call
        for turn in turns
        for call in turn.calls
        if call.name not in ("ask_user", "read_result")
    )
    return [
        EarlierCall(
            f"thread_{place + 1}_{number}", call.name, call.arguments, done.result, bool(done.fault)
        )
        for number, call in enumerate(made, 1)
        if (done := call.outcome) and done.fault not in ("mistake", "unknown_agent")
    ]

"""Noticing, in code, that a task is getting nowhere."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from retinue.core.names import SUPERVISOR
from retinue.core.task_record import CallRecord, TaskRecord, Turn
from retinue.core.text import count

CORRECTIONS = 2
_WARN_AT_REPEAT = 3
_STOP_AT_REPEAT = 5
_STALLED_AFTER_TURNS = 8
_MOST_HANDOFFS = 7
_WARN_AT_TURNS_LEFT = 2
_AT_ITS_LIMIT = "it reached its limit of"

CARRY_ON = "You have new turns for this task. Carry on from where you stopped."


@dataclass(frozen=True)
class Finding:
    action: Literal["warn", "stop", "fall_back"]
    text: str = ""


def review(task: TaskRecord, turn_limit: int, polled: Container[str] = ()) -> Finding | None:
    """What to do about the task before its next turn. The tools `polled` may repeat themselves."""
    if task.agent == SUPERVISOR and not task.subtasks and streak(task, _names_nobody) > CORRECTIONS:
        return Finding("fall_back")
    turn = task.last_turn if len(task.transcript) > task.fresh_from else None
    calls = [call for call in turn.calls if not _is_a_poll(call, polled)] if turn else []
    repeated = max(calls, key=lambda call: call.repeats, default=None)
    if repeated and repeated.repeats >= _STOP_AT_REPEAT:
        return Finding(
            "stop",
            f"it repeated one {repeated.name} call, with one result, {repeated.repeats} times",
        )
    if streak(task, lambda turn: _fruitless(turn, polled)) >= _STALLED_AFTER_TURNS:
        return Finding("stop", f"it stalled: {_STALLED_AFTER_TURNS} turns brought nothing new")
    if task.turns_left(turn_limit) <= 0:
        return Finding("stop", out_of_turns(turn_limit))
    if repeated and repeated.repeats >= _WARN_AT_REPEAT:
        return Finding(
            "warn",
            f"You have made the same {repeated.name} call {repeated.repeats} times, with the same "
            "result. Do something else or answer, or this task will be stopped.",
        )
    return None


def last_turns_notice(task: TaskRecord, turn_limit: int) -> str | None:
    """Return the notice that few turns are left, once, while the agent can still finish."""
    left = task.turns_left(turn_limit)
    if left > _WARN_AT_TURNS_LEFT or turn_limit <= 2 * _WARN_AT_TURNS_LEFT:
        return None
    return (
        None
        if task.was_told("last_turns", task.fresh_from)
        else (
            f"You have {count(left, 'turn')} left, and must answer by the last. If the work "
            'cannot be finished, begin with "Unfinished:", and say what is done and what remains.'
        )
    )


def reports_unfinished(task: TaskRecord, answer: str) -> bool:
    is_report = answer.lstrip("*#_ \n")[:10].casefold() == "unfinished"
    return is_report and bool(task.was_told("last_turns", 0))


def out_of_turns(turn_limit: int) -> str:
    return f"{_AT_ITS_LIMIT} {turn_limit} turns"


def ran_out_of_turns(task: TaskRecord) -> bool:
    return task.status == "stopped" and (task.error or "").startswith(_AT_ITS_LIMIT)


def handoff_loop(task: TaskRecord, to: str) -> str | None:
    if (task.addressee, to) not in task.hops and len(task.hops) < _MOST_HANDOFFS:
        return None
    path = [task.hops[0][0], *(target for _, target in task.hops), to]
    return f"a loop of handoffs: {' -> '.join(path)}"


def circle(task: TaskRecord, agent: str, brief: str) -> TaskRecord | None:
    """The ancestor that already has this very agent on this very brief."""
    words = brief.casefold().split()
    for ancestor in task.lineage():
        if (
            agent in (ancestor.agent, ancestor.addressee)
            and ancestor.brief.casefold().split() == words
        ):
            return ancestor
    return None


def streak(task: TaskRecord, holds: Callable[[Turn], bool]) -> int:
    """Count the task's latest turns in a row of which `holds` is true."""
    latest = (task.transcript[i] for i in reversed(range(task.fresh_from, len(task.transcript))))
    return len(list(takewhile(holds, (entry for entry in latest if isinstance(entry, Turn)))))


def says_nothing(turn: Turn) -> bool:
    return not turn.calls and (turn.reply.flaw is not None or not turn.reply.text.strip())


def _names_nobody(turn: Turn) -> bool:
    return says_nothing(turn) or (
        bool(turn.calls)
        and all(
            call.outcome
            and (
                call.outcome.fault == "unknown_agent"
                or (call.name == "handoff" and call.outcome.fault == "mistake")
            )
            for call in turn.calls
        )
    )


def _is_a_poll(call: CallRecord, polled: Container[str]) -> bool:
    return call.name in polled and call.outcome is not None and not call.outcome.fault


def _fruitless(turn: Turn, polled: Container[str]) -> bool:
    return bool(turn.calls) and all(
        (call.repeats > 1 and not _is_a_poll(call, polled))
        or (call.outcome and call.outcome.fault in ("mistake", "unknown_agent"))
        for call in turn.calls
    )

"""How many characters each part of a prompt may take. All of it follows from the model's window."""

from dataclasses import dataclass, replace
from functools import lru_cache

from retinue.core.limits import MAX_REQUEST_CHARS
from retinue.core.task_record import TaskRecord
from retinue.engine.prompts.cutting import LEAST
from retinue.engine.runtime.view import RunView
from retinue.models.connection import DEFAULT_WINDOW, window_of

MOST_FOR_A_RESULT = 40_000

MOST_SQUEEZES = 3
"""How often a prompt that was too long is retried, each time with a quarter of the room."""

WINDOW = "window"
"""The key of the stand-in that gives a task's window in a replay."""


@dataclass(frozen=True)
class Room:
    prompt: int
    """A whole prompt, with its tools."""
    squeeze: int
    """What the sizes below are divided by, after the provider has found a prompt too long."""
    result: int
    several: int
    """Results that come together: a fan-in, a turn's results, or a batch of messages."""
    summary: int
    long_task: int
    """Past this, a task's older turns are summarised."""
    long_thread: int

    def beside(self, fixed: int) -> int:
        """What is left of a prompt beside the instructions and tools, which are never cut."""
        return max(max(self.prompt - fixed, self.prompt // 8) // self.squeeze, 8 * LEAST)


@lru_cache(maxsize=256)
def room_in(window: int, overflows: int = 0) -> Room:
    """The room in a window of so many tokens, after so many prompts were found too long."""
    # A token of code or JSON is about three characters, and a sixth is kept for the reply.
    prompt, squeeze = window * 5 // 2, 4 ** min(overflows, MOST_SQUEEZES)
    result = max(min(MOST_FOR_A_RESULT, prompt // 2) // squeeze, LEAST)
    varying = prompt // squeeze
    return Room(
        prompt=prompt,
        squeeze=squeeze,
        result=result,
        several=max(result, varying // 4),
        summary=result // 3,
        long_task=max(result * 3 // 2, varying // 3),
        long_thread=max(result * 3 // 2, varying // 6),
    )


def room_of(view: RunView, task: TaskRecord) -> Room:
    """The room in the prompts of a task's agent. A graph's or a remote agent's is not known."""
    if view.agents[task.agent].is_external:
        # It may be a team, which takes no longer a request.
        return replace(room_in(DEFAULT_WINDOW), prompt=MAX_REQUEST_CHARS)
    return room_in(briefed_window(task), task.overflows)


def briefed_window(task: TaskRecord) -> int:
    """The window that the journal holds for a task, so that every process cuts alike."""
    return (task.briefed and task.briefed.window) or DEFAULT_WINDOW


async def current_window(view: RunView, task: TaskRecord) -> int:
    """The window of the model that would be called for a task now."""
    if recorded := view.roster.stand_ins.get(WINDOW):
        return int(recorded(task))
    member = view.agents[task.agent]
    if member.is_external and not task.created.checklist:  # no model of ours is called for it
        return DEFAULT_WINDOW
    return await window_of(member.models)

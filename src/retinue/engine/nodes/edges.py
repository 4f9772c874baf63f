"""The conditional edges. Each is a pure function of the state, so `update_state` can run it.

They are coroutines only because LangGraph would give a plain function a thread.
"""

from collections.abc import Awaitable, Callable, Container

from langgraph.graph import END
from langgraph.types import Send

from retinue.core.names import SUPERVISOR
from retinue.core.record import ROOT
from retinue.engine.state import NextStep, TaskTurn, TeamTurn

# LangGraph goes over all of a step's sends each time that one ends, so a wide plan is sent in
# groups, each of which sends its own.
GROUP = 128

_UNKNOWN: NextStep = {"step": "handoff"}
"""The step for an older release's checkpoint, which has no `due`. The next node finds out."""


async def what_next(state: TaskTurn) -> str | list[Send]:
    """The agent subgraph's one edge."""
    due = state["due"]
    return _sends(state["task"], due) or (due["step"] if due["step"] != "end" else END)


class TeamEdges:
    def __init__(self, specialists: Container[str]) -> None:
        self._specialists = specialists

    async def after_supervisor(self, state: TeamTurn) -> str | list[Send]:
        due = state.get("due", _UNKNOWN)
        if due["step"] == "end":
            return END
        if state.get("agent") == due.get("agent") == SUPERVISOR:
            return _sends(ROOT, due) or SUPERVISOR
        return await self.after_handoff(state)

    def after_specialist(self, name: str) -> Callable[[TeamTurn], Awaitable[str]]:
        async def after_specialist(state: TeamTurn) -> str:
            if state.get("due", _UNKNOWN)["step"] == "end":
                return END
            # It comes back to ask, so that the state shows its question while the run waits.
            return name if state.get("agent") == name else "handoff"

        return after_specialist

    async def after_handoff(self, state: TeamTurn) -> str:
        """Go to the state's agent. An unknown one is an edit, which the supervisor refuses."""
        agent = state.get("agent")
        return agent if isinstance(agent, str) and agent in self._specialists else SUPERVISOR


def _sends(task: str, due: NextStep) -> list[Send]:
    ids = due.get("ids", [])
    if due["step"] == "questions":
        return [Send("clarify", {"task": task, "question": id}) for id in ids]
    if len(ids) <= GROUP:
        return [Send("subtask", {"task": id}) for id in ids]
    groups = (ids[start : start + GROUP] for start in range(0, len(ids), GROUP))
    return [Send("subtask", {"task": task, "group": group}) for group in groups]

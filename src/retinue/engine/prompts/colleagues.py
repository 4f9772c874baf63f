"""Which of the agents in its reach an agent is shown."""

from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread
from retinue.engine.runtime.view import RunView
from retinue.engine.wiring.member import Reach

MOST_LISTED = 30
SHORTLIST = 12


def colleagues(view: RunView, task: TaskRecord) -> tuple[Reach, int]:
    """Return the colleagues that an agent's prompt lists, and how many more there are."""
    reach = declared_reach(view, task)
    if len(reach) <= MOST_LISTED:
        return reach, 0
    shortlist = (task.briefed and task.briefed.shortlist) or []
    listed = {name: reach[name] for name in shortlist if name in reach}
    return listed, len(reach) - len(listed)


def declared_reach(view: RunView, task: TaskRecord) -> Reach:
    member = view.agents[task.agent]
    return view.roster.collapsed({**member.delegates_to, **view.agents.handoff_targets(task)})


async def likeliest(view: RunView, text: str, among: Reach, size: int) -> list[str]:
    return await in_thread(view.roster.router.shortlist, text, list(among), size)

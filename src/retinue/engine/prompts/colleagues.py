"""Which of the agents in its reach an agent is shown."""

from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread
from retinue.engine.session import Session
from retinue.engine.wiring.member import Reach

MOST_LISTED = 30
SHORTLIST = 12


def colleagues(session: Session, task: TaskRecord) -> tuple[Reach, int]:
    """Those listed in its prompt, and how many more there are."""
    reach = declared_reach(session, task)
    if len(reach) <= MOST_LISTED:
        return reach, 0
    shortlist = (task.briefed and task.briefed.shortlist) or []
    listed = {name: reach[name] for name in shortlist if name in reach}
    return listed, len(reach) - len(listed)


def declared_reach(session: Session, task: TaskRecord) -> Reach:
    member = session.staff[task.agent]
    return session.roster.collapsed({**member.delegates_to, **session.staff.handoff_targets(task)})


async def likeliest(session: Session, text: str, among: Reach, size: int) -> list[str]:
    return await in_thread(session.roster.router.shortlist, text, list(among), size)

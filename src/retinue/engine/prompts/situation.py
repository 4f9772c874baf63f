"""What an agent knows as it starts on a task, read from the run's record."""

from retinue.core.files import within
from retinue.core.situation import Situation
from retinue.core.task_record import TaskRecord, Turn
from retinue.engine.prompts import digest, thread
from retinue.engine.prompts.colleagues import colleagues
from retinue.engine.prompts.room import Room
from retinue.engine.runtime.view import RunView

_MOST_FILES = 50


def situation_of(view: RunView, task: TaskRecord, room: Room) -> Situation:
    record, agent = view.record, view.agents[task.agent].agent
    listed, unlisted = colleagues(view, task)
    own = {
        asked
        for turn in task.transcript
        if isinstance(turn, Turn)
        for call in turn.calls
        for asked in call.questions
    }
    return Situation(
        agent=task.agent,
        description=agent.description,
        instructions="\n\n".join(filter(None, [agent.instructions, view.instructions])),
        request=record.started.request,
        task=task.id,
        colleagues=listed,
        unlisted=unlisted,
        brief=task.brief if task.parent else None,
        checklist=task.created.checklist,
        results=digest.results(task.needs, task.id, room, room.several) if task.needs else {},
        handoffs=[
            f"From {handoff.agent}: {handoff.note}" for handoff in task.handoffs if handoff.note
        ],
        answers=record.exchanges(q for q in record.answered[: task.answers_heard] if q not in own),
        history=thread.so_far(view, room),
        files=_attached(view, task),
        briefings=task.briefed.briefings if task.briefed else {},
    )


def _attached(view: RunView, task: TaskRecord) -> list[str]:
    agent = view.agents[task.agent].agent
    paths = [
        f.path for f in view.record.started.files if within(f.path, [*agent.reads, *agent.writes])
    ]
    return (
        paths
        if len(paths) <= _MOST_FILES
        else [*paths[:_MOST_FILES], f"and {len(paths) - _MOST_FILES:,} more"]
    )

"""What an agent knows as it starts on a task, read from the run's record."""

from collections import Counter

from retinue.core.events import Briefed
from retinue.core.files import within
from retinue.core.plan import command_in
from retinue.core.situation import Situation
from retinue.core.task_record import TaskRecord
from retinue.core.text import count
from retinue.engine.prompts import digest, thread
from retinue.engine.prompts.colleagues import colleagues
from retinue.engine.prompts.room import Room
from retinue.engine.runtime.view import RunView

_MOST_FILES = 50
_NOT_BRIEFED = Briefed()


def situation_of(view: RunView, task: TaskRecord, room: Room) -> Situation:
    record, agent = view.record, view.agents[task.agent].agent
    briefed, skills = task.briefed or _NOT_BRIEFED, view.agents[task.agent].skills
    own_words = briefed.instructions if callable(agent.instructions) else agent.instructions
    replaced = briefed.replaced or {}
    brief = replaced.get("brief", task.brief) if task.parent else None
    request = replaced.get("request", record.started.request)
    if brief and task.created.row and task.parent is record.root:  # a map's request is a template
        request, brief = brief, None
    listed, unlisted = colleagues(view, task)
    own = {asked for call in task.holder_calls for asked in call.questions}
    return Situation(
        agent=task.agent,
        description=agent.description,
        instructions="\n\n".join(filter(None, [own_words, view.instructions, skills])),
        request=request,
        task=task.id,
        colleagues=listed,
        unlisted=unlisted,
        brief=brief,
        checklist=[
            *(
                f"This command passes: {c}" if (c := command_in(item)) else item
                for item in task.created.checklist
            ),
            *(task.created.checks or {}).values(),
        ],
        results=digest.results(task.needs, task.id, room, room.several) if task.needs else {},
        handoffs=[
            f"From {handoff.agent}: {handoff.note}" for handoff in task.handoffs if handoff.note
        ],
        answers=record.exchanges(q for q in record.answered[: task.answers_heard] if q not in own),
        history=thread.so_far(view, room, task),
        files=_attached(view, task),
        briefings=briefed.briefings,
    )


def _attached(view: RunView, task: TaskRecord) -> list[str]:
    agent = view.agents[task.agent].agent
    folders = (*agent.reads, *agent.writes)
    if folders not in view.attached:
        paths = [file.path for file in view.record.started.files if within(file.path, folders)]
        view.attached[folders] = paths if len(paths) <= _MOST_FILES else _outline(paths)
    return view.attached[folders]


def _outline(paths: list[str]) -> list[str]:
    """The top of a large tree: its files, and each folder with how many it holds."""
    tops = Counter("".join(path.partition("/")[:2]) for path in paths)
    names = [f"{top} ({count(n, 'file')})" if top.endswith("/") else top for top, n in tops.items()]
    more = len(names) - _MOST_FILES
    return names if more <= 0 else [*names[:_MOST_FILES], f"and {more:,} more"]

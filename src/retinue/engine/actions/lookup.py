"""`read_result` and `find_agents`: reaching what a lean prompt leaves out."""

from retinue.core.errors import Mistake, choices
from retinue.core.task_record import TaskRecord
from retinue.core.text import one_line
from retinue.engine.actions.action import STRING, Act, Action, function
from retinue.engine.prompts import digest
from retinue.engine.prompts.colleagues import SHORTLIST, declared_reach, likeliest

# With the line that says how to read on, a page must still be shown whole.
_PAGE = digest.PAGE - 400


async def _read_result(act: Act) -> str:
    id, offset = act.text("id").strip(), act.text("offset", optional=True) or "0"
    text = _whole(act.task, id)
    if not (offset.isdecimal() and len(offset) < 12 and int(offset) <= len(text)):
        raise Mistake(f"offset must be a whole number from 0 to {len(text)}")
    return digest.excerpt(text, _PAGE, id, int(offset))


def _whole(task: TaskRecord, id: str) -> str:
    """An agent can read its task's own calls, its needs and its subtasks; nothing else."""
    if (call := task.calls.get(id)) and call.outcome:
        return digest.in_full(call.subtasks) if call.subtasks else call.outcome.result
    related = [*task.needs, *task.subtasks]
    if id == task.id:
        return digest.in_full(related)
    found = {t.created.label: t for t in related} | {t.id: t for t in related}
    if id not in found:
        raise Mistake(
            f"you have no result with the id {id!r}. {choices(id, [t.id for t in related])}"
        )
    return "\n".join(filter(None, [found[id].error, found[id].result]))


async def _find_agents(act: Act) -> str:
    reach = declared_reach(act.session, act.task)
    names = await likeliest(act.session, act.text("query"), reach, SHORTLIST)
    return "\n".join(f"- {name}: {one_line(reach[name], 500)}" for name in names)


READ_RESULT = Action(
    _read_result,
    lambda *_: function(
        "read_result",
        "Read on in a result that was shown in part.",
        optional=["offset"],
        id=STRING,
        offset={"type": "integer"},
    ),
)
FIND_AGENTS = Action(
    _find_agents,
    lambda *_: function("find_agents", "Search the whole team for a skill.", query=STRING),
    slow=True,
)

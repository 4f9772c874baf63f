"""`read_result` and `find_agents`: reaching what a lean prompt leaves out."""

from retinue.core.errors import Mistake
from retinue.core.schemas import function
from retinue.core.text import one_line
from retinue.core.threads import in_thread
from retinue.engine.actions.action import STRING, Action, ToolUse
from retinue.engine.prompts.colleagues import SHORTLIST, declared_reach, likeliest
from retinue.engine.prompts.cutting import page, pointer
from retinue.engine.prompts.media import pdfs_of, text_of_pdf
from retinue.engine.prompts.readable import whole_text
from retinue.engine.prompts.room import room_of


async def _read_result(use: ToolUse) -> str:
    id, offset = use.text("id").strip(), use.text("offset", optional=True) or "0"
    if pdf := pdfs_of(use.task).get(id):
        pages = await in_thread(text_of_pdf, pdf, use.step.resources.blobs)
        text = use.step.journal.redactor.text(pages)
    else:
        text = whole_text(use.view, use.task, id)
    if not (offset.isdecimal() and len(offset) < 12 and int(offset) <= len(text)):
        raise Mistake(f"offset must be a whole number from 0 to {len(text)}")
    return page(text, int(offset), room_of(use.view, use.task).result, pointer(id))


async def _find_agents(use: ToolUse) -> str:
    reach = declared_reach(use.view, use.task)
    names = await likeliest(use.view, use.text("query"), reach, SHORTLIST)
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
    slow=True,
)
FIND_AGENTS = Action(
    _find_agents,
    lambda *_: function("find_agents", "Search the whole team for a skill.", query=STRING),
    slow=True,
)

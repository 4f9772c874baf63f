"""What an agent is given once, as it takes up a task."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from retinue.core.agent import MAX_INSTRUCTION_CHARS
from retinue.core.errors import without_install_command
from retinue.core.events import Briefed, SourcesRead
from retinue.core.file_table import GUIDE
from retinue.core.guards import GuardStop, pass_guards
from retinue.core.text import some_of, storable
from retinue.core.threads import call_either, in_thread
from retinue.engine.actions.context import context_briefing
from retinue.engine.actions.messages import who_is_at_work
from retinue.engine.prompts.colleagues import MOST_LISTED, SHORTLIST, declared_reach, likeliest
from retinue.engine.prompts.media import media_for
from retinue.engine.prompts.room import MOST_FOR_A_RESULT, room_in
from retinue.engine.prompts.wording import server_heading
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.steps.answer_type import result_briefing
from retinue.engine.steps.user_code import UserCode
from retinue.toolkit.documents.document import UnreadableDocument
from retinue.toolkit.tool import Offer
from retinue.toolkit.workspace import Workspace

FROM_OUTSIDE = "briefing"
"""The key of the stand-in that gives, in a replay, what came from hooks and from files."""


RECORDED = ("media", "talk", GUIDE)
"""The briefings that a replay takes from its recording."""

_WORK_ON_FILES = ("read_file", "write_file", "edit_file", "search_files", "exec_python", "shell")


async def brief(code: UserCode, offer: Offer, window: int) -> None:
    step = code.step
    recorded = step.view.roster.stand_ins.get(FROM_OUTSIDE)
    briefed: Briefed = recorded(step.task) if recorded else await _from_outside(code)
    member, briefings = step.member, {"unavailable": "\n".join(offer.problems)}
    for server, text in offer.instructions.items():
        briefings[f"mcp:{server}"] = f"{server_heading(server)}{text}"
    for tool in list(member.tools.values()):
        if tool.brief:
            try:
                briefings[tool.name] = await tool.brief(await step.tool_context())
            except Exception as error:
                problem = without_install_command(error)
                briefings[tool.name] = f"The {tool.name} tool reports a problem: {problem}"
    if member.delegates and len(reach := declared_reach(step.view, step.task)) > MOST_LISTED:
        briefed.shortlist = await likeliest(step.view, step.task.brief, reach, SHORTLIST)
    async with step.journal.exclusive():
        briefings["read_context"] = context_briefing(step, room_in(window))
        briefings["result_type"] = result_briefing(step.view, step.task)
        briefed.briefings = {k: text for k, text in (briefings | briefed.briefings).items() if text}
        briefed.window = window
        step.add(briefed)


async def _from_outside(code: UserCode) -> Briefed:
    step, hooks = code.step, code.step.member.hooks
    briefed = Briefed(guarded=bool(hooks.answer_guards) or None)
    if hooks.request_guards or callable(step.member.agent.instructions):
        async with step.clock(), code.running("hook"):
            briefed.replaced = await _replaced(code) or None
            briefed.instructions = await _instructions(code)
    media = await media_for(step.view, step.task, step.resources.blobs)
    briefed.media, briefed.briefings["media"] = media.shown or None, media.note
    if media.too_large:
        step.add(SourcesRead.of([], media.too_large))
    if "talk" in step.member.actions:  # who is at work depends on timing, which a replay lacks
        briefed.briefings["talk"] = who_is_at_work(step.task, bool(step.task.created.call))
    if any(tool.built_in and tool.name in _WORK_ON_FILES for tool in step.member.tools.values()):
        briefed.briefings[GUIDE] = await _guides(step.workspace())
    return briefed


async def _guides(workspace: Workspace) -> str:
    """The workspace's own instructions for agents, and where its folders have more."""
    from retinue.toolkit.documents.text import open_text

    def read(content: Path) -> str:
        with open_text(content) as text:
            return text.read(MOST_FOR_A_RESULT + 1)

    found, parts = [*filter(workspace.may_read, workspace.table.guides)], []
    if GUIDE in found:
        with suppress(UnreadableDocument):
            text = await in_thread(read, await workspace.content_of(workspace.table[GUIDE]))
            more = f"\n[{GUIDE} goes on. Read the rest there.]" * (len(text) > MOST_FOR_A_RESULT)
            parts.append(f"The workspace's {GUIDE} says:\n{storable(text)}{more}")
    if deeper := [path for path in found if path != GUIDE]:
        parts.append(f"Before you change a folder, read its own, if it has one: {some_of(deeper)}.")
    return "\n\n".join(parts)


async def _replaced(code: UserCode) -> dict[Any, str]:
    """The texts that the agent's own request guards replace."""
    step, replaced = code.step, {}
    texts = {"request": step.view.record.started.request}
    if step.task.parent:
        texts["brief"] = step.task.brief
    for part, text in texts.items():
        guards, wording = step.member.hooks.request_guards, step.view.record.wording
        said = await pass_guards(guards, "request", text, code.caller, wording)
        if isinstance(said, GuardStop):
            raise TaskEnded("stopped", said.reason, said.answer)
        if said != text:
            replaced[part] = said
    return replaced


async def _instructions(code: UserCode) -> str | None:
    if not callable(function := code.step.member.agent.instructions):
        return None
    caller = await code.caller()
    try:
        text = await call_either(function, caller)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise TaskEnded("failed", f"its instructions' function raised {cause}") from error
    if not isinstance(text, str) or len(text) > MAX_INSTRUCTION_CHARS:
        wanted = f"a text of up to {MAX_INSTRUCTION_CHARS:,} characters"
        raise TaskEnded("failed", f"its instructions' function must give {wanted}")
    return storable(text)

"""A task that waits for its subtasks wakes to answer one's message, and then waits again."""

from contextlib import suppress
from dataclasses import replace

from langchain_core.messages import HumanMessage, ToolMessage

from retinue.core.errors import Mistake
from retinue.core.events import MessageSent
from retinue.core.task_record import TaskRecord
from retinue.engine.actions.action import Action, ToolUse
from retinue.engine.actions.messages import TALK, message_of, recipient_of
from retinue.engine.prompts.cutting import cut
from retinue.engine.prompts.room import room_of
from retinue.engine.prompts.wording import message_heading
from retinue.engine.steps.calling import ModelGaveUp, call_model
from retinue.engine.steps.prompt import build_prompt

LEADS_REPLY = "leads_reply"
"""The key of the stand-in that gives a lead's reply in a replay."""

_AT_WORK = "(Your subtasks are still at work.)"
_HOW = (
    "Reply to it now, in plain text. It is not your final answer, and you can use no tool for it."
)


def wakes_its_recipient(use: ToolUse) -> bool:
    with suppress(Mistake):  # the plain action reports that
        lead = recipient_of(use)
        member = use.view.agents.get(lead.agent)
        waits = any(not sub.ended for call in lead.pending_calls for sub in call.subtasks)
        return bool(waits and member and member.models and not member.is_external)
    return False


async def _talk_and_wake(use: ToolUse) -> None:
    lead, message = recipient_of(use), message_of(use)
    recorded = use.view.roster.stand_ins.get(LEADS_REPLY)
    message.reply = (
        recorded(use.task, message.text) if recorded else await _reply(use, lead, message)
    )
    async with use.step.journal.exclusive():  # together, so that a crash never sends it twice
        use.step.add(message)
        use.finish(
            f"{lead.agent} replies: {message.reply}"
            if message.reply
            else f"Sent. {lead.id} reads it once its subtasks have ended, so do not wait."
        )


async def _reply(use: ToolUse, lead: TaskRecord, message: MessageSent) -> str | None:
    """Ask the lead's model, with the lead's prompt. The call counts as the waiting sender's."""
    prompt, pending = build_prompt(use.view, lead), {call.id for call in lead.pending_calls}
    for each in prompt.messages:
        if isinstance(each, ToolMessage) and each.tool_call_id in pending:
            each.content = _AT_WORK
    unread = [*lead.inbox, use.task.stamped(message)]
    said = "\n\n".join(
        f"{message_heading(m)}: {m.with_reply}" for m in unread if isinstance(m, MessageSent)
    )
    news = HumanMessage(f"{cut(said, room_of(use.view, lead).result)}\n\n{_HOW}")
    prompt = replace(prompt, messages=[*prompt.messages, news], call_is_due=False)
    try:
        reply = await call_model(use.step, prompt, "lead", pool=use.view.agents[lead.agent].models)
    except ModelGaveUp:
        return None
    talked = (str(call.arguments.get("message", "")) for call in reply.calls if call.name == "talk")
    return None if reply.flaw else next(talked, reply.text).strip() or None


TALK_AND_WAKE = Action(_talk_and_wake, TALK.schema, slow=True)

"""An agent's words on their way into the journal and the streams, past its answer guards."""

from retinue.core.events import ModelReplied, TurnTaken
from retinue.core.guards import GuardStop, pass_guards
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.steps.host_messages import HostMessage
from retinue.engine.steps.user_code import UserCode
from retinue.models.echo import without_text


async def passed(code: UserCode, answer: str) -> str:
    """The answer as the agent's guards leave it. Raises `TaskEnded` if they do not pass it."""
    if not (guards := code.step.member.hooks.answer_guards):
        return answer
    async with code.step.clock(), code.running("hook"):
        said = await pass_guards(
            guards, "answer", code.step.journal.redactor.text(answer), code.caller
        )
    if isinstance(said, GuardStop):
        raise TaskEnded("stopped", said.reason, said.answer)
    return said


async def add_whole(code: UserCode, reply: ModelReplied, event: ModelReplied | TurnTaken) -> None:
    """Journal the event that holds a reply which has not been streamed, and then stream that."""
    answer = reply.text if not (reply.calls or reply.flaw) else ""
    if code.step.member.hooks.answer_guards:
        # What is no answer is dropped, since a guard for answers could not judge it.
        reply.text, reply.commentary, reply.reasoning = "", None, None
        reply.echo = without_text(reply.echo) if reply.calls else {}
    try:
        if answer.strip():
            reply.text = await passed(code, answer)
    finally:  # the call was paid for, whatever became of its text
        reply.id = show_whole(code, reply) or reply.id
        code.step.add(event)


def show_whole(code: UserCode, reply: ModelReplied) -> str | None:
    """Give the streams a reply in one piece. Returns its id in a host's stream, if it has one."""
    step = code.step
    reply = step.journal.redactor.scrub(reply)
    if reply.text and step.journal.streams_tokens:
        step.stream(reply.text)
    if not (shown := HostMessage.if_wanted(step)):
        return None
    if reply.text and shown.in_chunks:
        shown.write(reply.text)
    shown.finish(reply)
    return shown.id


def only_usage(reply: ModelReplied) -> ModelReplied:
    nothing: dict[str, object] = {
        "text": "",
        "commentary": None,
        "reasoning": None,
        "calls": [],
        "echo": {},
    }
    return reply.model_copy(update=nothing)

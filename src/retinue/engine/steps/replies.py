"""An agent's words on their way into the journal and the streams, past its answer guards."""

from retinue.core.events import ModelReplied, TurnTaken
from retinue.core.guards import GuardStop, escaped, pass_guards, unescaped
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.steps.answer_type import result_type_of
from retinue.engine.steps.host_messages import HostMessage
from retinue.engine.steps.user_code import UserCode
from retinue.models.echo import without_text


async def passed(code: UserCode, answer: str) -> str:
    """The answer as the agent's guards leave it. Raises `TaskEnded` if they do not pass it."""
    if not (guards := code.step.member.hooks.answer_guards):
        return answer
    step = code.step
    has_escapes = "\\" in answer and result_type_of(step.view, step.task)
    text = step.journal.redactor.text(unescaped(answer) if has_escapes else answer)
    async with step.clock(), code.running("hook"):
        said = await pass_guards(guards, "answer", text, code.caller, step.view.record.wording)
    if isinstance(said, GuardStop):
        raise TaskEnded("stopped", said.reason, said.answer)
    return escaped(said) if has_escapes else said


def drop_words(reply: ModelReplied) -> str:
    """Take all that the model said out of a reply, and return what of it is an answer.

    The rest is lost, since a guard for answers could not judge it.
    """
    answer = "" if reply.calls or reply.flaw else reply.text
    reply.text, reply.commentary, reply.reasoning = "", None, None
    reply.echo = without_text(reply.echo) if reply.calls else {}
    return answer


async def add_whole(
    code: UserCode,
    reply: ModelReplied,
    event: ModelReplied | TurnTaken,
    *,
    has_passed: bool = False,
) -> None:
    """Journal the event that holds a reply which has not been streamed, and then stream that."""
    try:
        if code.step.member.hooks.answer_guards and (answer := drop_words(reply)).strip():
            reply.text = answer if has_passed else await passed(code, answer)
    finally:  # the call was paid for, whatever became of its text
        reply.id = show_whole(code, reply) or reply.id
        code.step.add(event)


def show_whole(code: UserCode, reply: ModelReplied) -> str | None:
    """Give the streams a reply in one piece. Returns its id in a host's stream, if it has one."""
    step = code.step
    reply = step.journal.redactor.scrub(reply)
    if reply.text and step.journal.streams_tokens:
        step.token_stream()(reply.text)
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

"""`ask_user`: the answer comes back as the call's result."""

import re

from retinue.core.errors import Mistake
from retinue.core.schemas import function
from retinue.engine.actions.action import STRING, Action, ToolUse

_PERSONS = ("i", "me", "my", "we", "us", "our", "you", "your")


async def _ask_user(use: ToolUse) -> str | None:
    for asked in use.call.questions:
        if asked.answer:
            return asked.answer.text
    question = use.text("question")
    if _echoes(question, use.view.record.started.request) and not _was_refused(use):
        work = "pass it to your team" if use.member.delegates else "use your tools"
        raise Mistake(f"that is what the user asked you. To get the answer, {work}")
    use.step.ask(question, use.call)
    return None


def _echoes(question: str, request: str) -> bool:
    """Return whether a question repeats the request or a clause of it, but for "I" and "you"."""
    clauses = re.split(r"[,.:;!?]\s+(?:and )?", request) if "?" in request else []
    return _words(question) in map(_words, [request, *clauses])


def _words(text: str) -> list[str]:
    return ["I" if word in _PERSONS else word for word in re.findall(r"\w+", text.casefold())]


def _was_refused(use: ToolUse) -> bool:
    """Return whether a question of this agent's was refused. If it asks again, it means it."""
    return any(
        call.name == "ask_user" and call.outcome and call.outcome.fault == "mistake"
        for call in use.task.holder_calls
    )


ASK_USER = Action(
    _ask_user,
    lambda *_: function(
        "ask_user",
        "Ask the user to clarify a request that is vague or incomplete. It looks nothing up.",
        question=STRING | {"description": "what you need them to tell you"},
    ),
)

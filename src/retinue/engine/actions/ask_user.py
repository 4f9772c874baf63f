"""`ask_user`: the answer comes back as the call's result."""

from retinue.core.errors import Mistake
from retinue.engine.actions.action import STRING, Act, Action, function


async def _ask_user(act: Act) -> str | None:
    for asked in act.call.questions:
        if asked.answer:
            return asked.answer.text
    question = act.text("question")
    if _words(question) == _words(act.session.record.started.request):
        work = "delegate its parts to your team" if act.member.delegates else "use your tools"
        raise Mistake(f"that is what the user asked you. To get the answer, {work}")
    act.session.ask(act.task, question, act.call)
    return None


def _words(text: str) -> list[str]:
    return text.casefold().rstrip("?.! \n").split()


ASK_USER = Action(
    _ask_user,
    lambda *_: function(
        "ask_user",
        "Ask the user to clarify a request that is vague or incomplete. It looks nothing up.",
        question=STRING | {"description": "what you need them to tell you"},
    ),
)

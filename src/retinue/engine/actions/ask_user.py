"""`ask_user`: the answer comes back as the call's result."""

from retinue.engine.actions.action import STRING, Act, Action, function


async def _ask_user(act: Act) -> str | None:
    for asked in act.call.questions:
        if asked.answer:
            return asked.answer.text
    act.session.ask(act.task, act.text("question"), act.call)
    return None


ASK_USER = Action(
    _ask_user,
    lambda *_: function(
        "ask_user",
        "Ask the user to clarify a request that is vague or incomplete. It looks nothing up.",
        question=STRING | {"description": "what you need them to tell you"},
    ),
)

"""One reply. It is either a tool call, which is returned, or text, which the session emits."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from retinue.core.names import SUPERVISOR
from retinue.core.situation import Exchange, Situation
from retinue.models.local.arguments import fill_exactly
from retinue.models.local.chores import abridge, check
from retinue.models.local.job import Call, Job, read_functions, read_outcomes
from retinue.models.local.prompt import Message, Prompt
from retinue.models.local.runtime import Session
from retinue.models.local.specialist import work
from retinue.models.local.supervisor import supervise


def take_turn(
    session: Session, messages: list[BaseMessage], stop: list[str], options: Mapping[str, Any]
) -> Call | None:
    functions = read_functions(options.get("tools") or [])
    situation: Situation | None = options.get("situation")
    choice = options.get("tool_choice")
    forced = [name for name in functions if choice in (name, "any", "required")]
    if len(forced) == 1:
        return fill_exactly(session, functions[forced[0]], _plain(messages))

    if situation and situation.agent == "checker" and list(functions) == ["verdict"]:
        return check(session, situation.request)
    if situation and situation.agent == "summariser" and not functions:
        session.emit(abridge(situation.request))
        return None

    if situation:
        turns = messages[2 + 2 * len(situation.history) :]
    else:
        situation, turns = _read_conversation(messages)
    corrected = bool(turns) and isinstance(turns[-1], HumanMessage)
    if corrected or not (functions or options.get("situation")):
        most_tokens = options.get("max_tokens", 1024)
        session.say(Prompt(_plain(messages), prose=True, stop=stop, most_tokens=most_tokens))
        return None
    job = Job(situation, functions, read_outcomes(turns))
    return supervise(session, job) if situation.agent == SUPERVISOR else work(session, job)


def _read_conversation(messages: list[BaseMessage]) -> tuple[Situation, list[BaseMessage]]:
    """Outside a team, the task is the user's last message."""
    asked = [index for index, message in enumerate(messages) if isinstance(message, HumanMessage)]
    system = [message.text for message in messages if isinstance(message, SystemMessage)]
    situation = Situation(
        agent="assistant",
        description="",
        instructions="\n".join(system),
        request=messages[asked[-1]].text if asked else "",
        history=[
            Exchange(messages[index].text, messages[following - 1].text)
            for index, following in pairwise(asked)
        ],
    )
    return situation, messages[asked[-1] + 1 :] if asked else []


def _plain(messages: Sequence[BaseMessage]) -> list[Message]:
    """As alternating turns of text, which every chat template accepts."""
    turns: list[Message] = []
    for message in messages:
        role = {"system": "system", "ai": "assistant"}.get(message.type, "user")
        text = str(message.text)
        if isinstance(message, AIMessage):
            role = "assistant"
            text += "".join(f"{c['name']}({json.dumps(c['args'])})" for c in message.tool_calls)
        if turns and turns[-1][0] == role:
            text = f"{turns.pop()[1]}\n\n{text}"
        turns.append((role, text))
    return turns

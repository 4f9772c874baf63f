"""Reading a thread's messages as a request, the exchanges before it, and instructions."""

from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.messages import AnyMessage

from retinue.core.errors import InputError
from retinue.core.limits import MAX_REQUEST_CHARS
from retinue.core.situation import Exchange
from retinue.core.text import storable
from retinue.engine.inputs import checked_request


class Said(NamedTuple):
    request: str
    """The user's last message."""
    history: list[Exchange]
    instructions: str
    """The system messages, each once."""


def read_messages(messages: Sequence[AnyMessage]) -> Said:
    if not messages:
        raise InputError('The team needs a request: {"messages": [("user", "...")]}.')
    turns: list[tuple[str, list[str]]] = []
    for message in messages:
        if message.type == "human":
            turns.append((storable(str(message.text)), []))
        elif message.type == "ai" and message.text and turns:
            turns[-1][1].append(storable(str(message.text)))
    *earlier, (request, replies) = turns or [("", [])]
    history = [Exchange(said, "\n\n".join(reply) or "(No answer.)") for said, reply in earlier]
    if replies:  # from an earlier node of the user's graph
        history.append(Exchange(request, "\n\n".join(replies)))
    system = (storable(str(message.text)) for message in messages if message.type == "system")
    instructions = "\n\n".join(dict.fromkeys(system))
    if len(instructions) > MAX_REQUEST_CHARS:
        raise InputError(
            f"The system messages have {len(instructions):,} characters, and the limit is "
            f"{MAX_REQUEST_CHARS:,}. Remove some from the thread."
        )
    return Said(checked_request(request), history, instructions)

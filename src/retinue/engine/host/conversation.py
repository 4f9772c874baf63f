"""Reading a thread's messages as a request, the exchanges before it, and instructions."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AnyMessage

from retinue.core.errors import InputError
from retinue.core.guards import GuardStop
from retinue.core.limits import MAX_REQUEST_CHARS
from retinue.core.names import SUPERVISOR
from retinue.core.situation import Exchange
from retinue.core.text import storable
from retinue.engine.inputs import checked_request

GUARD_STOP = "retinue_guard_stop"
"""The key of `additional_kwargs` that says why a guard did not pass a message's text."""

_ONLY_ATTACHED = "(See what is attached.)"
_ATTACHMENTS = ("image", "file", "audio", "video", "text-plain")


class ThreadInput(NamedTuple):
    request: str
    """The user's last message."""
    history: list[Exchange]
    instructions: str
    """The system messages, each once."""
    blocks: list[list[dict[str, Any]]]
    """The images and files of each message of the user's that has any, oldest first."""
    stop: GuardStop | None
    recap: tuple[int, str]
    """How many of the first exchanges an earlier run has summarised, and that summary."""


def which_id(reply: str) -> str:
    """The id of the message that asks which question the message `reply` answers."""
    return f"{reply}-which"


def read_messages(messages: Sequence[AnyMessage]) -> ThreadInput:
    if not messages:
        raise InputError('The team needs a request: {"messages": [("user", "...")]}.')
    turns: list[tuple[str, list[AnyMessage]]] = []
    blocks, stop = list[Any](), None
    answers = _taken_as_answers(messages)
    for message in messages:
        if message.id in answers and turns:
            said = f"\n(Then answered: {_text_of(message)})" if message.type == "human" else ""
            turns[-1] = turns[-1][0] + said, turns[-1][1]
        elif message.type == "human":
            attached = [block for block in message.content_blocks if block["type"] in _ATTACHMENTS]
            blocks += [attached] if attached else []
            text, stop = _text_of(message), message.additional_kwargs.get(GUARD_STOP)
            turns.append((_ONLY_ATTACHED if attached and not text.strip() else text, []))
        elif message.type == "ai" and message.text and turns:
            turns[-1][1].append(message)
    *earlier, (request, replies) = turns or [("", [])]
    history = [_exchange(*turn) for turn in earlier]
    if replies:  # from an earlier node of the user's graph
        history.append(_exchange(request, replies))
    system = (storable(str(message.text)) for message in messages if message.type == "system")
    instructions = "\n\n".join(dict.fromkeys(system))
    if len(instructions) > MAX_REQUEST_CHARS:
        raise InputError(
            f"The system messages have {len(instructions):,} characters, and the limit is "
            f"{MAX_REQUEST_CHARS:,}. Remove some from the thread."
        )
    request, refusal = checked_request(request), stop and GuardStop(**stop)
    return ThreadInput(request, history, instructions, blocks, refusal, _recap(earlier))


def _taken_as_answers(messages: Sequence[AnyMessage]) -> set[str]:
    """Find the ids of the messages with which the user answered the questions of ended runs."""
    listed = (each.response_metadata.get("replies") for each in messages if each.type == "ai")
    return with_which_ids(str(id) for ids in listed if isinstance(ids, list) for id in ids)


def with_which_ids(replies: Iterable[str]) -> set[str]:
    return {id for reply in replies for id in (reply, which_id(reply))}


def has_attachments(message: AnyMessage) -> bool:
    return any(block["type"] in _ATTACHMENTS for block in message.content_blocks)


def _recap(turns: Sequence[tuple[str, list[AnyMessage]]]) -> tuple[int, str]:
    for place in reversed(range(len(turns))):
        for reply in turns[place][1]:
            match reply.response_metadata.get("recap"):
                case [int(covers), str(summary)] if covers <= 0:
                    return place + covers, storable(summary)
    return 0, ""


def _exchange(said: str, replies: Sequence[AnyMessage]) -> Exchange:
    text = "\n\n".join(storable(str(reply.text)) for reply in replies) or "(No answer.)"
    for reply in reversed(replies):
        about = reply.response_metadata
        is_known = reply.name != SUPERVISOR or about.get("status") in ("done", "partial")
        if isinstance(about.get("run"), str) and is_known:  # it is a team's answer
            return Exchange(said, text, reply.name, about["run"])
    return Exchange(said, text)


def _text_of(message: AnyMessage) -> str:
    """Return a message's text, with a line for each block that no model is shown."""
    if isinstance(message.content, str):
        return storable(message.content)
    blocks: list[Any] = message.content_blocks
    lines = [block["text"] for block in blocks if block["type"] == "text"]
    for kind in (
        block["type"] for block in blocks if block["type"] not in ("text", "image", "file")
    ):
        where = "It is among the run's files" if kind in _ATTACHMENTS else "It cannot be read"
        lines.append(f"(A block of the type {kind} is attached, and not shown. {where}.)")
    return storable("\n".join(lines))

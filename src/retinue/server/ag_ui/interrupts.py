"""A run's open questions as interrupts, and resume entries as their answers."""

import logging
from collections.abc import Sequence
from typing import Any

from ag_ui import core as ag

from retinue.core.errors import InputError
from retinue.core.run import Question
from retinue.server.chat.replies import inbox_note
from retinue.server.chat.turn import ChatTurn
from retinue.server.folds import Standing
from retinue.server.names import id_from

logger = logging.getLogger("retinue")

_APPROVAL = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "editedArgs": {"type": "object", "description": "All of the call's arguments."},
        "reason": {"type": "string"},
    },
    "required": ["approved"],
}


def tool_call_id(run: str, task: str | None, call: str) -> str:
    """A model's own ids may come again in another task or run."""
    return f"call_{id_from(run, task, call)}"


def may_answer(turn: ChatTurn, question: Question) -> bool:
    return question.kind != "approval" or turn.service.approvers.may_approve(turn.owner, turn.owner)


def interrupt_for(turn: ChatTurn, now: Standing, question: Question) -> ag.Interrupt:
    assert now.record
    about = question.model_dump(include={"agent", "tool", "arguments", "value"}, exclude_none=True)
    interrupt = ag.Interrupt(
        id=f"{now.run.id}:{question.id}",
        reason="input_required",
        message=question.text,
        metadata={"retinue": about},
    )
    if question.kind != "approval":
        interrupt.response_schema = {"type": "string"} if question.value is None else {}
        return interrupt
    if call := now.record.questions[question.id].call:
        interrupt.tool_call_id = tool_call_id(now.run.id, question.task, call)
    if may_answer(turn, question):
        interrupt.reason = "tool_call" if call else "confirmation"
        interrupt.response_schema = _APPROVAL
    else:
        interrupt.reason = "retinue:inbox"
        interrupt.message = inbox_note(now, [question], turn.server)
    return interrupt


def entries_for(now: Standing, resume: Sequence[ag.ResumeEntry]) -> dict[str, ag.ResumeEntry]:
    """Those that name a question of this run, by the question's id."""
    ids = {f"{now.run.id}:{id}": id for id in (now.record.questions if now.record else ())}
    if any(entry.interrupt_id not in ids for entry in resume):
        logger.warning(
            "An AG-UI client answered an interrupt that run %s never raised.", now.run.id
        )
    return {ids[entry.interrupt_id]: entry for entry in resume if entry.interrupt_id in ids}


def answer_in(entry: ag.ResumeEntry, question: Question) -> Any:
    if question.kind != "approval":
        return entry.payload
    if entry.status == "cancelled":
        return {"decision": "withdraw"}
    payload = {"approved": entry.payload} if isinstance(entry.payload, bool) else entry.payload
    if not (
        isinstance(payload, dict)
        and isinstance(payload.get("approved"), bool)
        and isinstance(edited := payload.get("editedArgs"), dict | None)
        and payload.keys() <= {"approved", "editedArgs", "reason"}
    ):
        raise InputError(
            f'{entry.interrupt_id} is an approval. Its payload is {{"approved": true or false}}, '
            "with any editedArgs and reason."
        )
    # Edits are laid over the arguments, so one that the person took out would still be used.
    if edited is not None and (left_out := (question.arguments or {}).keys() - edited.keys()):
        raise InputError(f"editedArgs replaces all the arguments, so give {min(left_out)!r} too.")
    decision = "yes" if payload["approved"] else "no"
    return {"decision": decision, "arguments": edited, "reason": payload.get("reason")}

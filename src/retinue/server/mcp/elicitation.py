"""A run's questions as forms for the client's user, and what comes back as answers."""

from collections.abc import Mapping, Sequence
from typing import Any

from mcp import types

from retinue.core.run import Question

_APPROVAL = {
    "type": "object",
    "properties": {
        "approve": {"type": "boolean", "title": "Approve"},
        "reason": {"type": "string", "title": "Reason, if you refuse"},
    },
    "required": ["approve"],
}
_QUESTION = {
    "type": "object",
    "properties": {"answer": {"type": "string", "title": "Answer"}},
    "required": ["answer"],
}


def shows_forms(capabilities: types.ClientCapabilities | None) -> bool:
    """A client that names no mode of elicitation has forms."""
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


def form_for(question: Question) -> types.ElicitRequestFormParams:
    schema = _APPROVAL if question.kind == "approval" else _QUESTION
    return types.ElicitRequestFormParams(message=question.text, requested_schema=schema)


def answers_in(results: Mapping[str, object], questions: Sequence[Question]) -> dict[str, Any]:
    """By the questions' ids. A form that was dismissed or left empty answers nothing."""
    given = {each.id: _answer(each, results.get(each.id)) for each in questions}
    return {id: answer for id, answer in given.items() if answer is not None}


def _answer(question: Question, result: object) -> Any:
    if not isinstance(result, types.ElicitResult):
        return None
    match question.kind, result.action, result.content or {}:
        case "approval", "decline", _:
            return {"decision": "no"}
        case "approval", "accept", {"approve": bool(approves)} as content:
            return {"decision": "yes" if approves else "no", "reason": content.get("reason")}
        case "question", "accept", {"answer": str(text)} if text.strip():
            return text
    return None

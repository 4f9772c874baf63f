"""An open question as a person sees it: in a run, in a chat or in the inbox."""

from dataclasses import dataclass
from typing import Any

from retinue.core.record import RunRecord
from retinue.core.run import Question
from retinue.core.text import as_json
from retinue.tracing.markdown import rendered

_EVERY_DECISION = ["approve", "edit", "reject"]


@dataclass(frozen=True)
class ShownArgument:
    name: str
    text: str
    """The value itself if it is a text, or else its JSON, which no browser can round."""
    is_json: bool
    outline: str | None = None
    """For a list or an object, such as a plan, its parts on lines of their own."""


@dataclass(frozen=True)
class ShownQuestion:
    id: str
    task: str
    agent: str
    kind: str
    asked: float
    text: str
    html: str | None
    tool: str | None
    arguments: list[ShownArgument]
    options: list[str]
    """For an approval, the decisions that it allows. For a question, the choices that it offers."""
    value: str | None
    """The JSON of what code gave to `interrupt`."""
    can_answer: bool


def shown_question(question: Question, record: RunRecord, *, can_answer: bool) -> ShownQuestion:
    asked, value = record.questions[question.id], question.value
    is_approval = question.kind == "approval"
    decisions = value.get("allowed_decisions") if isinstance(value, dict) else None
    return ShownQuestion(
        **question.model_dump(include={"id", "task", "agent", "kind", "text", "tool"}),
        asked=asked.time,
        html=None if is_approval or value is not None else rendered(question.text),
        arguments=[
            ShownArgument(name, given, False)
            if isinstance(given, str)
            else ShownArgument(name, as_json(given), True, _outline(given))
            for name, given in (question.arguments or {}).items()
        ],
        options=(decisions or _EVERY_DECISION) if is_approval else asked.options or [],
        value=None if is_approval or value is None else as_json(value),
        can_answer=can_answer,
    )


def _outline(value: Any) -> str | None:
    """Every further line of a part is indented, so that no text can pass for another part."""
    if isinstance(value, dict):
        parts = [f"{key}:" + _part(each, "\n") for key, each in value.items()]
    elif isinstance(value, list):
        parts = ["•" + _part(each, " ") for each in value]
    else:
        return None
    return "\n".join(part.replace("\n", "\n   ") for part in parts) or None


def _part(value: Any, before_outline: str) -> str:
    if outline := _outline(value):
        return before_outline + outline
    return f" {value if value and isinstance(value, str) else as_json(value)}"

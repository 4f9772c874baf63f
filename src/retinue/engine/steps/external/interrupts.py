"""A graph's interrupts as the run's questions, and the answers as the graph takes them."""

from collections.abc import Sequence
from typing import Any

from langgraph.types import Interrupt

from retinue.core.events import GraphPaused
from retinue.core.limits import MAX_ARGUMENT_CHARS, MAX_REQUEST_CHARS
from retinue.core.record import RunRecord
from retinue.core.task_record import QuestionRecord
from retinue.core.text import as_json
from retinue.core.values import check_value
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.steps.user_code import UserCode


def ask(code: UserCode, interrupt: Interrupt[Any]) -> list[str]:
    """Returns the ids of the questions."""
    step, value = code.step, interrupt.value
    try:
        check_value(value, MAX_ARGUMENT_CHARS + MAX_REQUEST_CHARS)
    except ValueError as error:
        raise TaskEnded(
            "failed", f"its graph interrupted with a value that cannot be kept: {error}"
        ) from None
    if is_a_review(interrupt):
        calls = [(call["name"], call["args"]) for call in value["action_requests"]]
        return [
            step.ask(
                f"Approve {name} with {as_json(args)}?",
                kind="approval",
                tool=name,
                arguments=args,
            )
            for name, args in calls
        ]
    if (
        isinstance(value, dict)
        and value.get("kind") in ("question", "approval")
        and "text" in value
    ):
        about = {key: value.get(key) for key in ("kind", "tool", "arguments", "value")}
        return [step.ask(value["text"], **about)]
    return [code.ask(value)]


def is_a_review(interrupt: Interrupt[Any]) -> bool:
    """`HumanInTheLoopMiddleware` asks about all the calls of a turn in one interrupt."""
    value = interrupt.value
    return isinstance(value, dict) and value.keys() == {"action_requests", "review_configs"}


def answers_to(paused: GraphPaused, record: RunRecord) -> dict[str, Any]:
    """What each interrupt returns, by its id."""
    asked: dict[str, list[QuestionRecord]] = {}
    for question, interrupt in paused.interrupts.items():
        asked.setdefault(interrupt, []).append(record.questions[question])
    return {
        id: _decisions(each) if id in paused.reviews else _answer(each[0])
        for id, each in asked.items()
    }


def _answer(asked: QuestionRecord) -> Any:
    answer = asked.answer
    assert answer
    if answer.approved is None:
        return answer.as_given()
    return {"decision": answer.approved, "arguments": answer.arguments, "reason": answer.text}


def _decisions(reviewed: Sequence[QuestionRecord]) -> dict[str, Any]:
    decisions: list[dict[str, Any]] = []
    for asked in reviewed:
        question, answer = asked.question, asked.answer
        assert answer
        if not answer.approved:
            said = f"The user refused this call. {answer.text}".strip()
            decisions.append({"type": "reject", "message": said})
        elif answer.arguments:
            call = {"name": question.tool, "args": (question.arguments or {}) | answer.arguments}
            decisions.append({"type": "edit", "edited_action": call})
        else:
            decisions.append({"type": "approve"})
    return {"decisions": decisions}

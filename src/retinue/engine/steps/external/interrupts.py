"""A graph's interrupts as the run's questions, and the answers as the graph takes them."""

from collections.abc import Sequence
from typing import Any

from langgraph.types import Interrupt

from retinue.core.events import GraphPaused
from retinue.core.record import RunRecord
from retinue.core.task_record import QuestionRecord
from retinue.core.text import as_json, storable
from retinue.core.wording import Wording, fill
from retinue.engine.steps.user_code import UserCode, plain_interrupt
from retinue.toolkit.values import as_text

_PER_CALL = "tool_approval"
_STOCK_DESCRIPTION = "Tool execution requires approval"


def ask(code: UserCode, interrupt: Interrupt[Any], *, in_a_tool: bool) -> list[str]:
    """Put a graph's interrupt to the user, and return the ids of the questions."""
    step, value = code.step, plain_interrupt(interrupt.value, "graph")
    if is_a_review(interrupt):
        return [
            step.ask(
                _approval_text(call, step.view.record.wording),
                kind="approval",
                tool=call["name"],
                arguments=call["args"],
                value=review,
            )
            for call, review in _reviewed(interrupt)
        ]
    if (
        isinstance(value, dict)
        and value.get("kind") in ("question", "approval")
        and "text" in value
    ):
        about = {key: value.get(key) for key in ("kind", "tool", "arguments", "value")}
        return [step.ask(value["text"], explicit=bool(value.get("explicit")), **about)]
    # Plain words answer a node's question. They would not do where code expects a structure.
    return [step.ask(as_text(value), value=value, explicit=in_a_tool or not isinstance(value, str))]


def _approval_text(call: dict[str, Any], wording: Wording) -> str:
    """The middleware's description, if its author wrote one, and then the question."""
    name, arguments = call["name"], call["args"]
    # By default the description ends with the call, which the question shows anyway.
    own = str(call.get("description") or "").removesuffix(f"\n\nTool: {name}\nArgs: {arguments}")
    question = fill(wording.approval, tool=name, arguments=as_json(arguments))
    return question if own in ("", _STOCK_DESCRIPTION) else f"{storable(own)}\n\n{question}"


def is_a_review(interrupt: Interrupt[Any]) -> bool:
    """Return whether an interrupt is `HumanInTheLoopMiddleware`'s, for a turn or for one call."""
    value = interrupt.value
    return isinstance(value, dict) and (
        value.keys() == {"action_requests", "review_configs"} or value.get("type") == _PER_CALL
    )


def _reviewed(interrupt: Interrupt[Any]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """List the calls that a review asks about, each with the decisions that are allowed for it."""
    value = interrupt.value
    if value.get("type") != _PER_CALL:
        allowed = {c["action_name"]: c["allowed_decisions"] for c in value["review_configs"]}
        return [
            (c, {"allowed_decisions": allowed.get(c["name"])}) for c in value["action_requests"]
        ]
    schema = as_json(getattr(interrupt, "response_schema", None))
    kinds = [kind for kind in ("approve", "edit", "reject") if as_json(kind) in schema]
    return [(value, {"type": _PER_CALL, "allowed_decisions": kinds})]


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
    if answer.approved is None or answer.withdrawn:
        return answer.as_given()
    return {"decision": answer.approved, "arguments": answer.arguments, "reason": answer.text}


def _decisions(reviewed: Sequence[QuestionRecord]) -> dict[str, Any]:
    decisions: list[dict[str, Any]] = []
    for asked in reviewed:
        question, answer = asked.question, asked.answer
        assert answer
        if not answer.approved:
            decisions.append({"type": "reject", "message": answer.why_not_made()})
        elif answer.arguments:
            call = {"name": question.tool, "args": (question.arguments or {}) | answer.arguments}
            decisions.append({"type": "edit", "edited_action": call})
        else:
            decisions.append({"type": "approve"})
    is_alone = (reviewed[0].question.value or {}).get("type") == _PER_CALL
    return decisions[0] if is_alone else {"decisions": decisions}

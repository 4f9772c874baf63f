"""Checking what a person answered, before any of it is recorded."""

from collections.abc import Mapping, Sequence
from typing import Any

from retinue.core.errors import InputError
from retinue.core.events import QuestionAnswered
from retinue.core.limits import MAX_REQUEST_CHARS
from retinue.core.run import Question
from retinue.core.text import as_json, one_line, storable
from retinue.models.repair import read_arguments

_DECISIONS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


def read_answers(questions: Sequence[Question], given: Any) -> list[QuestionAnswered]:
    """`given` maps question ids to answers. A bare answer will do when just one is open."""
    by_id = {question.id: question for question in questions}
    open_ones = "; ".join(f"{q.id} ({one_line(q.text, 80)})" for q in questions[:20]) or "none"
    if not isinstance(given, Mapping) or "decision" in given:
        if len(questions) != 1:
            raise InputError(f"Say which question that answers, by its id. Open: {open_ones}.")
        given = {questions[0].id: given}
    if unknown := [id for id in given if id not in by_id]:
        raise InputError(f"{unknown[0]!r} is not an open question. Open: {open_ones}.")
    return [read_answer(by_id[id], answer) for id, answer in given.items()]


def read_answer(question: Question, answer: Any) -> QuestionAnswered:
    if isinstance(answer, Mapping) and answer.keys() == {question.id}:
        answer = answer[question.id]
    if question.kind == "approval":
        return _read_approval(question, answer)
    text = answer if isinstance(answer, str) else "" if answer is None else as_json(answer)
    if not text.strip() or len(text) > MAX_REQUEST_CHARS:
        raise InputError(
            f"The answer to {question.id} needs 1 to {MAX_REQUEST_CHARS:,} characters."
        )
    return QuestionAnswered(question=question.id, text=storable(text))


def _read_approval(question: Question, answer: Any) -> QuestionAnswered:
    try:
        if isinstance(answer, str) and answer.lstrip().startswith("{"):
            answer = read_arguments(answer)
        if not isinstance(answer, Mapping):
            word, _, reason = str(answer).replace(",", ":", 1).partition(":")
            # "yes, but only half" is no approval of the call as it stands.
            refuses = _DECISIONS.get(word.strip().lower()) is False
            answer = (
                {"decision": word, "reason": reason.strip()} if refuses else {"decision": answer}
            )
        if unknown := set(answer) - {"decision", "arguments", "reason"}:
            raise ValueError(f"it has no key {min(unknown)!r}")
        decision = str(answer.get("decision")).strip().rstrip(".!").lower()
        if decision not in _DECISIONS:
            raise ValueError(f"{one_line(decision, 60)!r} is neither")
        edited = answer.get("arguments")
        return QuestionAnswered(
            question=question.id,
            text=storable(str(answer.get("reason") or ""))[:MAX_REQUEST_CHARS],
            approved=_DECISIONS[decision],
            arguments=None if edited is None else read_arguments(edited),
        )
    except ValueError as error:
        raise InputError(
            f"{question.id} is an approval, and takes yes, no or "
            f'{{"decision", "arguments", "reason"}}: {error}.'
        ) from None

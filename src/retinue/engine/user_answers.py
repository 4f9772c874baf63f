"""Checking what a person answered, before any of it is recorded."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from retinue.core.errors import InputError, Mistake
from retinue.core.events import QuestionAnswered
from retinue.core.limits import MAX_REQUEST_CHARS
from retinue.core.run import Question, is_a_bare_answer
from retinue.core.text import as_json, one_line, storable
from retinue.core.values import check_value
from retinue.core.wording import Wording
from retinue.core.yes_or_no import yes_or_no
from retinue.engine.runtime.agents import RunAgents
from retinue.models.repair import read_arguments


def read_answers(
    questions: Sequence[Question], given: Any, by: str | None, wording: Wording
) -> list[QuestionAnswered]:
    """`given` maps question ids to answers. A bare answer will do when just one is open."""
    by_id = {question.id: question for question in questions}
    open_ones = "; ".join(f"{q.id} ({one_line(q.text, 80)})" for q in questions[:20]) or "none"
    if is_a_bare_answer(given, questions):
        if len(questions) != 1:
            raise InputError(f"Say which question that answers, by its id. Open: {open_ones}.")
        given = {questions[0].id: given}
    if unknown := [id for id in given if id not in by_id]:
        raise InputError(f"{unknown[0]!r} is not an open question. Open: {open_ones}.")
    return [read_answer(by_id[id], answer, by, wording) for id, answer in given.items()]


def answers_by_id(text: str, ids: Sequence[str]) -> dict[str, str]:
    """The answers in a text whose lines begin as in "q1: yes". Empty if its first line does not."""
    before, *named = re.split(rf"(?m)^({'|'.join(map(re.escape, ids))})\s*[:：=]", text.strip())
    answers: dict[str, str] = {}
    for id, said in zip(named[::2], named[1::2], strict=True):
        # A later "q1: yes" must not wipe out an earlier "q1: only under 50".
        answers[id] = f"{answers.get(id, '')}\n{said.strip()}".strip()
    return {} if before else answers


def check_edits(agents: RunAgents, question: Question, answer: QuestionAnswered) -> None:
    """Refuse changed arguments that the tool would not take, while the question is still open."""
    member = agents.get(question.agent)
    if answer.approved and answer.arguments and member and question.tool in member.tools:
        try:
            member.tools[question.tool].validate((question.arguments or {}) | answer.arguments)
        except Mistake as error:
            raise InputError(f"{question.tool} cannot take those arguments: {error}.") from None


def read_answer(
    question: Question, answer: Any, by: str | None, wording: Wording
) -> QuestionAnswered:
    if isinstance(answer, QuestionAnswered):  # a server read it when it accepted it
        return answer
    if isinstance(answer, Mapping) and answer.keys() == {question.id}:
        answer = answer[question.id]
    if question.kind == "approval":
        return _if_allowed(question, _read_approval(question, answer, by, wording))
    try:
        check_value(answer, MAX_REQUEST_CHARS)
    except ValueError as error:
        raise InputError(f"The answer to {question.id} cannot be taken: {error}.") from None
    text = answer if isinstance(answer, str) else "" if answer is None else as_json(answer)
    if question.value is not None and not text.strip():  # code may wait for no more than a signal
        return QuestionAnswered(question=question.id, text=as_json(answer), is_json=True, by=by)
    if not text.strip() or len(text) > MAX_REQUEST_CHARS:
        raise InputError(
            f"The answer to {question.id} needs 1 to {MAX_REQUEST_CHARS:,} characters."
        )
    is_json = not isinstance(answer, str) or None
    return QuestionAnswered(question=question.id, text=storable(text), is_json=is_json, by=by)


def _if_allowed(question: Question, answer: QuestionAnswered) -> QuestionAnswered:
    """A graph's `HumanInTheLoopMiddleware` may allow only some decisions."""
    allowed = question.value.get("allowed_decisions") if isinstance(question.value, dict) else None
    decision = ("edit" if answer.arguments else "approve") if answer.approved else "reject"
    if allowed and decision not in allowed:
        raise InputError(f"{question.id} cannot take {decision}. It allows: {', '.join(allowed)}.")
    return answer


def _read_approval(
    question: Question, answer: Any, by: str | None, wording: Wording
) -> QuestionAnswered:
    try:
        if isinstance(answer, str) and answer.lstrip().startswith("{"):
            answer = read_arguments(answer)
        if not isinstance(answer, Mapping):
            word, _, reason = str(answer).replace(",", ":", 1).partition(":")
            # "yes, but only half" is no approval of the call as it stands.
            refuses = yes_or_no(word, wording) is False
            answer = (
                {"decision": word, "reason": reason.strip()} if refuses else {"decision": answer}
            )
        if unknown := set(answer) - {"decision", "arguments", "reason"}:
            raise ValueError(f"it has no key {min(unknown)!r}")
        decision = str(answer.get("decision"))
        approved, withdrawn = yes_or_no(decision, wording), decision == "withdraw"
        if approved is None and not withdrawn:
            raise ValueError(f"{one_line(decision, 60)!r} is neither")
        edited = answer.get("arguments")
        return QuestionAnswered(
            question=question.id,
            text=storable(str(answer.get("reason") or ""))[:MAX_REQUEST_CHARS],
            approved=bool(approved),
            withdrawn=withdrawn or None,
            arguments=None if edited is None else read_arguments(edited),
            by=by,
        )
    except ValueError as error:
        raise InputError(
            f"{question.id} is an approval, and takes yes, no or "
            f'{{"decision", "arguments", "reason"}}: {error}.'
        ) from None

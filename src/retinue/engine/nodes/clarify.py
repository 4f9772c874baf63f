"""Putting a task's questions to the user, each as an interrupt of its own."""

from collections.abc import Mapping
from typing import Any

from langgraph.config import get_config
from langgraph.types import interrupt

from retinue.core.errors import InputError
from retinue.core.internals import drop_bare_answer
from retinue.core.run import Question
from retinue.core.values import with_small_integers
from retinue.engine.host.identity import hosted_identity
from retinue.engine.host.invocation import Invocation
from retinue.engine.request_guards import RequestGuards
from retinue.engine.state import TaskInput
from retinue.engine.user_answers import check_edits, read_answer

_DECISIONS = {"approve": "yes", "edit": "yes", "reject": "no"}


async def clarify(state: TaskInput) -> None:
    invocation = Invocation.current()
    session, problem = invocation.session, ""
    asked = session.record.questions.get(state["question"])  # a fork may have started again
    if (
        asked and asked.answer is None and not invocation.hosted
    ):  # a host has no other way to answer
        await session.open_questions.wait_for_answer(asked)
    while asked and asked.answer is None and not session.record.tasks[asked.question.task].ended:
        await invocation.commit()
        question = asked.question
        given = interrupt(_as_interrupt(question, problem))
        await drop_bare_answer()
        if asked.seq > invocation.answerable:
            return  # that answer was for another question, and the graph sends this one again
        try:
            given = _from_review(question, given)
            by = None if session.outer else hosted_identity(get_config()["configurable"]).user
            answer = read_answer(question, given, by, session.record.wording)
            check_edits(session.view.agents, question, answer)
            if session.view.roster.settings.guards.request:
                deps, settings = await session.resources.deps.get(), session.view.roster.settings
                guards = RequestGuards(settings, session.journal.redactor, session.caller(), deps)
                (answer,) = await guards.answers([answer])
            session.add_answer(answer)
            break
        except InputError as error:
            in_words = question.kind == "approval" and isinstance(given, str) and "{" not in given
            problem = f"{session.record.wording.yes_or_no if in_words else error} "
    await invocation.commit()


def _as_interrupt(question: Question, problem: str) -> dict[str, Any]:
    """Make a question's interrupt. An approval's also has `HumanInTheLoopMiddleware`'s keys."""
    value = with_small_integers(question.model_dump()) | {"text": problem + question.text}
    if question.kind == "approval":
        action = {"name": question.tool, "args": value["arguments"], "description": value["text"]}
        review = {"action_name": question.tool, "allowed_decisions": [*_DECISIONS]}
        value |= {"action_requests": [action], "review_configs": [review]}
    return dict(value)


def _from_review(question: Question, given: Any) -> Any:
    """An answer in LangChain's form, as `resume` takes it. Any other is left as it is."""
    if question.kind != "approval" or not (isinstance(given, Mapping) and "decisions" in given):
        return given
    match given["decisions"]:
        case [{"type": "approve" | "reject" as kind} as decision]:
            return {"decision": _DECISIONS[kind], "reason": decision.get("message")}
        case [{"type": "edit", "edited_action": {"args": arguments} as action}]:
            if action.get("name", question.tool) != question.tool:
                raise InputError("An edit can change the arguments, but not the tool.")
            return {"decision": "yes", "arguments": arguments}
    raise InputError('Give one decision, of the type "approve", "edit" or "reject".')

"""Putting a task's questions to the user, each as an interrupt of its own."""

from langgraph.config import get_config
from langgraph.types import Send, interrupt

from retinue.core.errors import InputError
from retinue.core.task_record import TaskRecord
from retinue.engine.host import checkpointed, locate
from retinue.engine.hosted_identity import hosted_identity
from retinue.engine.runtime.session import Session
from retinue.engine.state import QuestionState, state_of
from retinue.engine.user_answers import check_edits, read_answer


def send_questions(session: Session, task: TaskRecord) -> list[Send]:
    asker = state_of(session.record, task)
    return [Send("clarify", {**asker, "question": q.id}) for q in task.open_questions]


async def clarify(state: QuestionState) -> None:
    session, task = locate(state)
    asked = session.record.questions[state["question"]]
    shown = asked.question
    while asked.answer is None:
        await checkpointed()
        try:
            given = interrupt(shown.model_dump())
            by = None if session.outer else hosted_identity(get_config()["configurable"]).user
            answer = read_answer(asked.question, given, by)
            check_edits(session.view.agents, asked.question, answer)
            session.journal.add(answer, task)
        except InputError as error:
            shown = asked.question.model_copy(update={"text": f"{error} {asked.question.text}"})
    await checkpointed()

"""Putting a task's questions to the user, each as an interrupt of its own."""

from langgraph.types import Send, interrupt

from retinue.core.errors import InputError
from retinue.core.task_record import TaskRecord
from retinue.engine.host import checkpointed, locate
from retinue.engine.runs.user_answers import read_answer
from retinue.engine.session import Session
from retinue.engine.state import QuestionState, state_of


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
            session.add(task, read_answer(asked.question, interrupt(shown.model_dump())))
        except InputError as error:
            shown = asked.question.model_copy(update={"text": f"{error} {asked.question.text}"})
    await checkpointed()

"""What the graphs pass from node to node. It points into the journal, which holds the rest."""

from typing import Annotated, NotRequired

from langchain_core.messages import AnyMessage
from langgraph.graph.message import add_messages
from typing_extensions import TypedDict  # before Python 3.12, Pydantic reads only this one

from retinue.core.record import RunRecord
from retinue.core.task_record import TaskRecord


class Conversation(TypedDict):
    """The team graph's input and output."""

    messages: Annotated[list[AnyMessage], add_messages]


class TaskState(TypedDict):
    run: str
    task: str
    agent: str


class SubtaskState(TaskState):
    group: NotRequired[list[str]]
    """Some of a wide plan's subtasks. Then `task` is their parent."""


class QuestionState(TaskState):
    question: str


class TeamState(Conversation, TaskState):
    request: str
    """The id of the message that `run` answers."""


class Nothing(TypedDict):
    """The agent graph's output: what it did is in the journal."""


def state_of(record: RunRecord, task: TaskRecord) -> TaskState:
    return {"run": record.id, "task": task.id, "agent": task.addressee}

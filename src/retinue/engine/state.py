"""What the graphs pass from node to node. It points into the journal, which holds the rest."""

from typing import Annotated

from langchain_core.messages import AnyMessage
from langgraph.graph.message import add_messages
from typing_extensions import TypedDict  # before Python 3.12, Pydantic reads only this one


class Conversation(TypedDict):
    """The team graph's input and output."""

    messages: Annotated[list[AnyMessage], add_messages]


class TaskState(TypedDict):
    run: str
    task: str
    agent: str


class QuestionState(TaskState):
    question: str


class TeamState(Conversation, TaskState):
    request: str
    """The id of the message that `run` answers."""


class Nothing(TypedDict):
    """The agent graph's output: what it did is in the journal."""

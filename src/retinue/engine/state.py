"""The graphs' typed state. It is a view of the run's journal, up to the event at `cursor`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired

from langchain_core.messages import AnyMessage
from langgraph.graph.message import add_messages
from typing_extensions import TypedDict  # before Python 3.12, Pydantic reads only this one

from retinue.core.record import ROOT

Json = dict[str, Any]


class NextStep(TypedDict):
    """What comes next, as the last node found it. The conditional edges go by this."""

    step: Literal["model", "tools", "subtasks", "questions", "handoff", "end"]
    agent: NotRequired[str]
    """Who held the root task then. If the state's `agent` differs, a person has changed it."""
    request: NotRequired[str | None]
    """The id of the message that the run answers."""
    ids: NotRequired[list[str]]
    """The subtasks or the questions to send."""


def _merge_tasks(tasks: list[Json], update: list[Json]) -> list[Json]:
    """An update that starts with the root task is the whole list. Any other replaces by id."""
    update = _as_items(update)
    if update and update[0].get("id") == ROOT:
        return update
    return [*{task.get("id"): task for task in (*tasks, *update)}.values()]


def _merge_questions(questions: list[Json], update: list[Json] | Json) -> list[Json]:
    """An update is the open questions, or {"answered": id}."""
    if isinstance(update, dict):
        return [question for question in questions if question["id"] != update.get("answered")]
    return _as_items(update)


def _as_items(update: Any) -> list[Json]:
    """A wrong edit is kept, to be refused later. Raising here would make the thread unreadable."""
    is_sound = isinstance(update, list) and all(isinstance(each, dict) for each in update)
    return update if is_sound else [{"id": repr(update)}]


class Conversation(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


class TeamState(Conversation):
    """A team's shared keys stand beside these."""

    agent: str
    route: Json | None
    tasks: Annotated[list[Json], _merge_tasks]
    questions: Annotated[list[Json], _merge_questions]
    usage: Json
    context: Json
    run: str
    cursor: int
    due: NextStep


class TeamTurn(TypedDict):
    """What the team graph's edges read."""

    agent: str
    due: NextStep


class TaskInput(TypedDict):
    """What a `Send` carries to a subtask or a question."""

    task: str
    group: NotRequired[list[str]]
    """Some of a wide plan's subtasks. Then `task` is their parent."""
    question: NotRequired[str]


class TaskTurn(TypedDict):
    """What the agent subgraph's edges read."""

    task: str
    due: NextStep


class AgentState(TaskTurn, Conversation):
    """The agent subgraph's state. Its messages are the agent's calls and their results."""

    agent: str
    run: str
    cursor: int


class Nothing(TypedDict):
    """The agent subgraph's output. Whoever invoked it reads the journal."""


def with_fields(base: Any, fields: Mapping[str, Any]) -> Any:
    """The TypedDict with more fields, each of which may be left out."""
    more = {name: NotRequired[hint] for name, hint in fields.items()}
    return TypedDict(base.__name__, {**base.__annotations__, **more}) if more else base  # type: ignore[operator]

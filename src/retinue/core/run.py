"""A run as its users see it: the same in Python, from `--json` and over HTTP."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from html import escape
from typing import Annotated, Any, ClassVar, Literal, TypeVar, overload

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from retinue.core.cards import MOST_SHOWN, card, faint, lines, status_mark
from retinue.core.decision import Tier
from retinue.core.errors import InputError
from retinue.core.files import File
from retinue.core.frames import data_frame
from retinue.core.situation import Exchange
from retinue.core.source import Source
from retinue.core.text import clip, count, one_line

T = TypeVar("T")

RunStatus = Literal[
    "queued", "running", "needs_input", "done", "partial", "failed", "stopped", "cancelled"
]
TaskStatus = Literal[
    "waiting", "running", "needs_input", "done", "failed", "skipped", "stopped", "cancelled"
]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Route(_Frozen):
    """The first specialist that a request went to, and how it was chosen."""

    agent: str
    """The specialist that got the request."""
    by: Tier
    """The tier that chose the specialist."""


class Question(_Frozen):
    """Something that a run has asked a person, and waits for."""

    id: str
    """The id under which to give the question's answer, such as `q1`."""
    task: str
    """The id of the task that waits."""
    agent: str
    """The agent that asks."""
    kind: Literal["question", "approval"] = "question"
    """An approval takes a yes or a no. A question takes any answer."""
    text: str
    """What to show the person."""
    tool: str | None = None
    """The tool that an approval is about."""
    arguments: dict[str, Any] | None = None
    """The arguments that an approval's tool would get."""
    value: Any = None
    """What a tool or a graph gave to LangGraph's `interrupt`."""
    explicit: bool = False
    """Whether a tool or middleware waits for the answer, which the next request never gives."""


class Task(_Frozen):
    """One piece of a run's work, which one agent holds at a time."""

    id: str
    """The task's name within the run. The first task is `root`."""
    parent: str | None
    """The id of the task that delegated this one."""
    agent: str
    """The agent that holds the task now."""
    status: TaskStatus
    """The task's status, such as `running` or `done`."""
    brief: str
    """What the task's agent was asked to do."""
    needs: list[str]
    """The ids of the tasks whose results this one waits for."""
    result: str | None
    """The task's answer."""
    data: Any
    """The task's answer as JSON values, if it has a result type."""
    error: str | None
    """Why the task did not finish."""
    row: Annotated[int | None, Field(exclude_if=lambda row: row is None)] = None
    """The number of the task's row, from 1, in a map or under `for_each`."""


class Usage(_Frozen):
    """What a run has used."""

    model_calls: int = 0
    """The calls of any model."""
    input_tokens: int = 0
    """The tokens that the models read."""
    output_tokens: int = 0
    """The tokens that the models wrote."""
    cached_tokens: int = 0
    """The input tokens that a provider read from its cache."""
    cost: float | None = None
    """The cost in US dollars, or None unless the price of every call is known."""
    estimated: bool = False
    """Whether some token counts are estimates, because a provider gave none."""


class Run(_Frozen):
    """One request and all the work that followed from it, at one moment."""

    id: str
    """The run's id, which finds it in the store."""
    thread: str
    """The id of the run's conversation."""
    user: str | None = None
    """The user that the run was made for."""
    request: str
    """What the user asked."""
    status: RunStatus
    """The run's status. What goes wrong inside a run shows here, and is not raised."""
    answer: str | None
    """The run's answer or, if it was stopped, the work so far."""
    data: Any
    """The answer as JSON values, if it was asked for a `result_type`."""
    reason: str | None
    """Why the run is not done."""
    route: Route | None
    """Who got the request first, and which tier decided that."""
    questions: list[Question]
    """The questions and approvals that are still open."""
    tasks: list[Task]
    """The root task, and then each subtask."""
    usage: Usage
    """The model calls, tokens and cost of all of its tasks."""
    context: dict[str, Any]
    """The shared context."""
    files: list[File]
    """The latest version of each file that the run wrote."""
    sources: list[Source] = []
    """The files, and the pages, slides and sheets of documents, that its agents have read."""
    unread: dict[str, str] = {}
    """The documents and images that the agents could not read in full, each with why."""
    deleted: list[str] = []
    """The paths of the files that the run was given and has deleted."""
    forked_from: str | None = None
    """The run that this one is a fork of, after time travel under a LangGraph host."""

    @overload
    def data_as(self, kind: type[T]) -> T: ...
    @overload
    def data_as(self, kind: Any) -> Any: ...
    def data_as(self, kind: Any) -> Any:
        """Return the typed answer as an instance of `kind`, the `result_type` that was asked for.

        Raises `InputError` if the run has no answer of that type.
        """
        from retinue.core.result_types import as_result_type

        result = self.tasks[0].result if self.tasks and self.tasks[0].status == "done" else None
        if result is None:
            raise InputError(f"Run {self.id} is {self.status}, and has no typed answer.")
        try:  # from the model's own JSON, since a validator may not take its own output again
            return as_result_type(kind).instance(result)
        except ValidationError as error:
            raise InputError(f"The answer of run {self.id} is of another type: {error}") from None

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each task."""
        return data_frame([task.model_dump() for task in self.tasks], "id")

    def _repr_html_(self) -> str:
        return _as_html(self)


class RunSummary(_Frozen):
    """What a store keeps beside a journal, to list runs and to recall a thread."""

    id: str
    thread: str
    status: RunStatus
    started: float
    updated: float = 0
    """The time of the last event that the summary accounts for."""
    owner: str | None = None
    user: str | None = None
    request: str
    """The request, followed by the user's answers to the run's questions."""
    answer: str | None = None
    asks: str | None = None
    """The start of the run's first open question."""
    agent: str | None = None
    """The agent that holds the root task, or None until the run has been routed or answered."""
    agents: list[str] = []
    """The agents that have held one of the run's tasks."""
    waits_for: list[str] = []
    """The kinds of the run's open questions or, while it is at work, of all that it has asked."""
    seconds: float = 0
    """How long the run has been active. Like `usage`, that lags behind while it is at work."""
    usage: Usage = Usage()
    files: list[File] = []
    changed: dict[str, float] = {}
    """The time at which the run last wrote or deleted each path."""
    recap: tuple[int, str] | None = None
    """A summary of the thread up to so many runs before this one; see `Summarised`."""
    replies: list[str] = []
    """The ids of the thread's later requests that the run took as answers."""
    forked_from: str | None = None

    INTERNAL: ClassVar[set[str]] = {"files", "changed", "recap", "replies", "asks", "waits_for"}
    """The fields that a listing leaves out."""

    @cached_property
    def exchange(self) -> Exchange:
        why = (
            f"it waits for an answer to: {self.asks}"
            if self.asks
            else f"that run is {self.status}."
        )
        answer = self.answer or f"(No answer: {why})"
        return Exchange(self.request, answer, self.agent, self.id)


def _as_html(run: Run) -> str:
    usage = run.usage
    facts = [
        run.id,
        count(usage.model_calls, "model call"),
        count(usage.input_tokens + usage.output_tokens, "token"),
    ]
    if run.route:
        facts.append(f"to {run.route.agent} by {run.route.by}")
    texts = [
        run.answer,
        None if run.status == "partial" else run.reason,
        *(f"{q.agent} asks ({q.id}): {q.text}" for q in run.questions),
    ]
    below: dict[str | None, list[Task]] = {}
    for task in run.tasks:
        below.setdefault(task.parent, []).append(task)
    rows = list(_task_rows(below, None, 0))
    if len(rows) > MOST_SHOWN:
        rows[MOST_SHOWN:] = [faint(f"and {count(len(rows) - MOST_SHOWN, 'more task')}")]
    said = (
        f'<div style="white-space:pre-wrap;margin:8px 0">{lines(clip(t, 20_000))}</div>'
        for t in texts
        if t
    )
    return card(f"{status_mark(run.status)} {faint(' · '.join(facts))}", *said, *rows)


def _task_rows(
    below: dict[str | None, list[Task]], parent: str | None, depth: int
) -> Iterable[str]:
    for task in below.get(parent, ()):
        detail = one_line(task.error or (task.brief if parent else ""), 100)
        yield (
            f"<div>{'&emsp;&emsp;' * depth}{status_mark(task.status)} "
            f"{escape(task.agent)} {faint(f'[{task.id}] {detail}')}</div>"
        )
        yield from _task_rows(below, task.id, depth + 1)


def is_a_bare_answer(given: Any, questions: Sequence[Question]) -> bool:
    """Return whether `given` is an answer itself, rather than answers by their questions' ids."""
    if not isinstance(given, Mapping) or "decision" in given:
        return True
    is_for_code = len(questions) == 1 and questions[0].value is not None
    return is_for_code and not any(re.fullmatch(r"q\d+", str(key)) for key in given)

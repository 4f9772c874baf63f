"""The journal's events. Streams, traces, the budget and resume all read these and nothing else."""

import json
from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, Field, TypeAdapter

from retinue.core.decision import Decision
from retinue.core.files import File
from retinue.core.guards import GuardStop
from retinue.core.identity import Identity
from retinue.core.media import Media
from retinue.core.rows import MapJob
from retinue.core.run import Question, RunStatus, TaskStatus
from retinue.core.situation import Exchange, Work
from retinue.core.source import Source

JOURNAL_VERSION = 1


class Event(BaseModel):
    """Something that happened in a run. `type` says what, and which other fields it has."""

    type: str
    """The kind of event, such as `token` or `tool_finished`."""
    run: str = ""
    """The id of the event's run."""
    seq: int = 0
    """The event's place in the journal, from 1. Tokens and progress, never stored, have 0."""
    time: float = 0
    """The time of the event, in seconds since 1970."""
    task: str | None = None
    """The id of the task that the event belongs to, if any."""
    parent: str | None = None
    """The id of that task's parent."""
    agent: str | None = None
    """The agent that held that task."""
    request_id: str | None = None
    """The id of the request that brought the event, for a signal or an answer on the thread."""


class Token(Event):
    type: Literal["token"] = "token"
    text: str
    offset: int = 0
    """How many characters of the reply came before this token."""


class Progress(Event):
    """A tool wrote to its stream, or dispatched a custom event. Like a token, it is not stored."""

    type: Literal["progress"] = "progress"
    data: Any = None
    name: str | None = None
    """The name of the custom event, if the tool dispatched one."""


LiveEvent = Token | Progress


class RunStarted(Event):
    type: Literal["run_started"] = "run_started"
    version: int = JOURNAL_VERSION
    thread: str
    request: str
    limits: dict[str, Any] = {}
    """The run's limits that differ from the team's."""
    files: list[File] = []
    """The workspace as the run starts: what is attached, and what its thread left."""
    attached: list[str] | None = None
    """The paths of the attached files, or None under a host or from an earlier release."""
    user: str | None = None
    owner: str | None = None
    login: str | None = None
    """The account that started the run on the command line."""
    trial: str | None = None
    """The id of one try of a test case, if the run belongs to one.

    Only runs of the same try recall what this run remembers, and routing learns nothing from it.
    """
    history: list[Exchange] = []
    """The exchanges before the request, if a chat client gave them or an older host kept them."""
    has_own_history: bool | None = None
    """Whether a chat client gave the history, for this run or for an earlier one on its thread."""
    instructions: str | None = None
    """The system messages of a host's thread, or of a chat client."""
    turn: str | None = None
    """The name of the thread's turn under a host. A run and its forks have the same one."""
    forked_from: str | None = None
    linked: list[Media] | None = None
    """The images and files that a host's messages name by URL or by id."""
    result_type: str | None = None
    """The type that the run's answer must have; see `ResultType.reference`."""
    has_deps: bool | None = None
    """Whether the run was given dependencies, which a resume must then give again."""
    stop: GuardStop | None = None
    """Why a guard did not pass the request, if one did not."""
    wording: dict[str, Any] | None = None
    """The texts that the run's team has replaced; see `Wording`."""
    planned: bool = False
    map: MapJob | None = None
    team: str | None = None
    model: str | None = None

    @property
    def identity(self) -> Identity:
        return Identity(self.owner, self.user)

    @property
    def is_on_a_thread(self) -> bool:
        """Whether the caller named a thread. Otherwise the run begins one under its own id."""
        return self.thread != self.run


class RunResumed(Event):
    type: Literal["run_resumed"] = "run_resumed"
    files: list[File] = []
    """The files that the thread's other runs have written or attached since this run looked."""
    deleted: list[str] = []
    """The paths that the thread's other runs have deleted."""
    has_deps: bool | None = None
    concurrency: int | None = None
    """The number of a map's rows that are worked on at once from now on."""
    limits: dict[str, Any] = {}
    team: str | None = None
    model: str | None = None


class ToolEffects(BaseModel):
    """What a tool's result does to the run, beside giving its model a text."""

    update: list[tuple[str, Any]] = []
    """Writes of shared keys."""
    goto: str | None = None
    ends_task: bool = False


class Checkpoints(BaseModel):
    """Some of what a specialist's graph has saved, as one text."""

    snapshot: str
    gaps: list[tuple[int, int, int]] = []
    """The start, length and hint of each secret that was left out of the snapshot."""


class RecordedCall(BaseModel):
    """A call of a user's tool, or a task for an external agent, that a fork must not repeat."""

    name: str
    arguments: dict[str, Any]
    result: str | None = None
    """The call's result, or None if the call was cut short and its outcome is unknown."""
    images: list[Media] | None = None
    effects: ToolEffects | None = None
    inputs: dict[str, str] | None = None
    files: list[File] = []
    checkpoints: list[Checkpoints] | None = None
    """How far a graph that has not answered has got."""


class RunForked(Event):
    """The run is a fork or has been forked, and the turn's other runs have made these calls."""

    type: Literal["run_forked"] = "run_forked"
    calls: list[RecordedCall]


class InnerCallFinished(Event):
    """A team nested in this hosted run made a call that a fork must not repeat."""

    type: Literal["inner_call_finished"] = "inner_call_finished"
    call: RecordedCall


class CallReused(Event):
    """A fork took a recorded call's result, in place of making that call again."""

    type: Literal["call_reused"] = "call_reused"
    index: int


class StepBegan(Event):
    """A host began a step of the team graph. These events tell a retry from a fork."""

    type: Literal["step_began"] = "step_began"
    checkpoint: str
    cursor: int
    """The last event that the checkpoint's state shows."""
    edits: dict[str, Any] | None = None
    """The shared keys that a person has changed in that state."""


class RunEnded(Event):
    """The work came to rest, for good or until it is resumed."""

    type: Literal["run_ended"] = "run_ended"
    status: RunStatus
    reason: str | None = None


class RunHalted(Event):
    """The run reached a limit. Calls in flight are finished, and nothing more is begun."""

    type: Literal["run_halted"] = "run_halted"
    reason: str


class Routed(Event):
    type: Literal["routed"] = "routed"
    decision: Decision


class TaskCreated(Event):
    type: Literal["task_created"] = "task_created"
    brief: str
    label: str = ""
    """The subtask's id inside its plan."""
    call: str | None = None
    """The parent's call that waits for the task, or None if the task came from Python."""
    needs: list[str] = []
    rank: int = 0
    """The length of the longest chain of work that waits for the task."""
    checklist: list[str] = []
    checks: dict[str, str] | None = None
    """The checklist's functions: each one's reference, and what the agent is told of it."""
    replaces: list[str] = []
    for_each: str | None = None
    """The need or the table's path whose rows the task is done for, by one subtask each."""
    row: int | None = None
    """The number of the parent's row that the task is for, from 1."""
    stop: GuardStop | None = None
    """Why the task's row is not to be worked on, if it is not."""
    continues: str | None = None
    """A replaced task that ran out of turns, and whose turns this one starts with."""
    result_type: str | None = None
    settle: Literal["vote", "ask", "judge"] | None = None


class TaskChanged(Event):
    type: Literal["task_changed"] = "task_changed"
    status: TaskStatus
    result: str | None = None
    data: Any = None
    error: str | None = None


class TaskTaken(Event):
    """A process of a cluster took the task up. The one that had it before can write no more."""

    type: Literal["task_taken"] = "task_taken"
    worker: str


class Assigned(Event):
    """A member of a pool took the task."""

    type: Literal["assigned"] = "assigned"
    to: str


class HandedOff(Event):
    type: Literal["handed_off"] = "handed_off"
    to: str
    note: str = ""


class Briefed(Event):
    """What an agent is given once, as it takes up a task."""

    type: Literal["briefed"] = "briefed"
    briefings: dict[str, str] = {}
    shortlist: list[str] | None = None
    window: int | None = None
    """The tokens that the agent's model reads at once. A change briefs the agent again."""
    instructions: str | None = None
    """The instructions that the agent's function gave, if it has one."""
    replaced: dict[Literal["request", "brief"], str] | None = None
    """The texts that the agent's own request guards have replaced."""
    media: list[Media] | None = None
    guarded: bool | None = None
    """Whether the agent has answer guards, so that no other text may pass for its answer."""


Notice = Literal[
    "correction",
    "result",
    "checklist",
    "warning",
    "restart",
    "messages",
    "outcomes",
    "answer",
    "citations",
    "last_turns",
]


class Told(Event):
    """Retinue says something to the task's agent."""

    type: Literal["told"] = "told"
    kind: Notice
    text: str


class Summarised(Event):
    """A summary now stands in for the first entries of a task's transcript, or of the thread."""

    type: Literal["summarised"] = "summarised"
    of: Literal["task", "thread"]
    covers: int
    """The entry up to which the summary reaches. A thread's is negative, and counts back."""
    text: str


class ToolCall(BaseModel):
    id: str
    name: str
    arguments: dict[str, Any] = {}
    problem: str | None = None
    """Why the call cannot be run as the model wrote it."""


Purpose = Literal["turn", "wrapped", "middleware", "checklist", "summary", "graph", "lead"]
"""A call is "wrapped" if it is for a turn, but middleware has the last word on its reply."""
REMOTE_MODEL = "a2a"
"""The `model` of a call that stands for all that a remote agent did in one turn."""


class PromptMessage(BaseModel):
    role: str
    text: str


class ModelCalled(Event):
    """A model was called. Its prompt is `kept` messages of the call before, then `messages`."""

    type: Literal["model_called"] = "model_called"
    model: str
    provider: str | None = None
    """The provider of a model object, whose name does not show it. It is empty if unknown."""
    purpose: Purpose = "turn"
    kept: int = 0
    messages: list[PromptMessage] = []
    tools: list[dict[str, Any]] | None = None
    """The schemas of the tools on offer, or None if they are those of the call before."""
    reserved_tokens: int = 0
    """The tokens of the budget that the call holds until it is answered."""
    reserved_cost: float | None = None


class ModelReplied(Event):
    type: Literal["model_replied"] = "model_replied"
    model: str = ""
    purpose: Purpose = "turn"
    id: str | None = None
    text: str = ""
    commentary: str | None = None
    """What the model said on its way, and marked as no part of its answer."""
    reasoning: str | None = None
    calls: list[ToolCall] = []
    flaw: Literal["cut_off", "refusal"] | None = None
    echo: dict[str, Any] = {}
    """Fields of the reply that the provider wants back, such as its reasoning."""
    input_tokens: int = 0
    """The tokens that the model read, cached or not."""
    output_tokens: int = 0
    cached_tokens: int | None = None
    """The input tokens that the provider read from its cache."""
    cache_writes: dict[str, int] | None = None
    """The tokens that the provider wrote to its cache, by their lifetime: "default" or "1h"."""
    service_tier: str | None = None
    """The provider's tier, such as "flex" or "priority", which have prices of their own."""
    estimated: bool = False
    cost: float | None = None
    seconds: float = 0


class TurnTaken(Event):
    """A turn that is no model's own reply: middleware's, or a tool's that ends the task."""

    type: Literal["turn_taken"] = "turn_taken"
    reply: ModelReplied
    by: Literal["middleware", "tool"]


class OutcomeKept(Event):
    """What a call under middleware gave. If that middleware runs again, it is given this."""

    type: Literal["outcome_kept"] = "outcome_kept"
    call: str | None = None
    """The tool call that the middleware wraps; None for a model call."""
    key: str
    outcome: Any

    OF_THE_TOOL: ClassVar[str] = "tool:"
    """Begins the key of the wrapped tool's own result."""


class ModelFailed(Event):
    type: Literal["model_failed"] = "model_failed"
    model: str
    error: str
    overflow: bool = False
    """Whether the prompt was too long, so that the task's later ones are shorter."""
    retry_in: float | None = None
    seconds: float = 0
    billed: ModelReplied | None = None
    """The tokens and the cost, if the provider reported them for a reply that it broke off."""
    abandoned: bool | None = None
    """Whether middleware stopped waiting for the call. It counts, since it may be charged."""


class ToolStarted(Event):
    type: Literal["tool_started"] = "tool_started"
    call: str
    tool: str
    arguments: dict[str, Any]


Fault = Literal["error", "mistake", "unknown_agent", "refused", "unknown_outcome"]


class ToolFinished(Event):
    type: Literal["tool_finished"] = "tool_finished"
    call: str
    tool: str
    result: str
    images: list[Media] | None = None
    effects: ToolEffects | None = None
    inputs: dict[str, str] | None = None
    """A short digest of each injected value that the tool was given, for a fork to compare."""
    fault: Fault | None = None
    seconds: float = 0


class QuestionAsked(Event):
    type: Literal["question_asked"] = "question_asked"
    question: Question
    call: str | None = None
    options: list[str] | None = None
    """The choices that the question's text numbers, from 1."""
    server: str | None = None
    """The MCP server whose tool an approval is about."""
    interrupts: Literal["tool", "middleware"] | None = None
    """The kind of code that called `interrupt`, which will return the answer."""


class QuestionAnswered(Event):
    type: Literal["question_answered"] = "question_answered"
    question: str
    text: str
    """The answer or, for an approval, the reason given."""
    is_json: bool | None = None
    """Whether the answer was a value other than text, which `text` then holds as JSON."""
    approved: bool | None = None
    withdrawn: bool | None = None
    """Whether the person neither approved nor refused, so the call may be asked about again."""
    arguments: dict[str, Any] | None = None
    """The arguments that the person changed."""
    by: str | None = None
    """Who answered: a token's name, or what `resume(by=)` was given."""
    queued: bool = False
    """Whether the answer came through a server's queue, and so counted once it was accepted."""
    stop: GuardStop | None = None
    """Why a guard did not pass the answer. Its task then stops, and the answer is not journaled."""

    def as_given(self) -> Any:
        """The answer in the form that `resume` takes."""
        if self.approved is None:
            return json.loads(self.text) if self.is_json else self.text
        return {"decision": self.decision, "arguments": self.arguments, "reason": self.text}

    @property
    def decision(self) -> str:
        """What was decided about an approval."""
        return "withdraw" if self.withdrawn else "yes" if self.approved else "no"

    def why_not_made(self) -> str:
        """What a model is told of a call that was not approved."""
        if self.withdrawn:
            return f"The call was not made. The user neither approved nor refused it: {self.text}"
        return f"The user refused this call. {self.text}".strip()


class AskedWhich(Event):
    """A request on the thread could answer any of several questions. `text` asks which."""

    type: Literal["asked_which"] = "asked_which"
    text: str
    said: str
    """The request, which is kept until the user has picked a question."""
    files: list[File] = []


class AgentAdded(Event):
    type: Literal["agent_added"] = "agent_added"
    name: str
    description: str
    instructions: str
    tools: list[str]
    delegates_to: list[str] | None = None


class MessageSent(Event):
    """A message went to one task, to a topic's subscribers or, with neither, to every task."""

    type: Literal["message_sent"] = "message_sent"
    to: str | None = None
    topic: str | None = None
    text: str
    data: Any = None
    reply: str | None = None
    """What a recipient that was waiting for its subtasks has answered at once."""

    @property
    def with_reply(self) -> str:
        return f"{self.text}\n(You have replied: {self.reply})" if self.reply else self.text

    @property
    def is_from_user(self) -> bool:
        return self.task is None and self.topic is None


class ContextRead(Event):
    type: Literal["context_read"] = "context_read"
    keys: list[str]


class ContextWritten(Event):
    type: Literal["context_written"] = "context_written"
    key: str
    value: Any = None
    """What was written. Under a reducer, that is only the new part."""
    replaces: bool | None = None
    """Whether the value is the whole one also under a reducer, as a person's edit is."""


class FileWritten(Event):
    type: Literal["file_written"] = "file_written"
    file: File


class FileRead(Event):
    type: Literal["file_read"] = "file_read"
    path: str
    version: int


class SourcesRead(Event):
    """A tool has shown an agent these places in files or in a knowledge base."""

    type: Literal["sources_read"] = "sources_read"
    sources: list[Source]
    unread: dict[str, str] = {}
    """The documents that the tool could not read in full, each with why."""

    @classmethod
    def of(cls, sources: Iterable[Source], unread: dict[str, str]) -> "SourcesRead":
        parts = (each.model_copy(update={"line": None, "last_line": None}) for each in sources)
        return cls(sources=[*dict.fromkeys(parts)], unread=unread)


class CheckFailed(Event):
    """Code has found fault with the answer that a task gave in its `turn`."""

    type: Literal["check_failed"] = "check_failed"
    kind: Literal["checklist", "citations"]
    turn: int
    problems: list[str]


class FileDeleted(Event):
    type: Literal["file_deleted"] = "file_deleted"
    path: str


class GraphCalledTool(Event):
    """A specialist that is a graph called one of its LangChain tools. Only tests journal this."""

    type: Literal["graph_called_tool"] = "graph_called_tool"
    tool: str
    arguments: dict[str, Any]


class GraphSaved(Event, Checkpoints):
    """An agent that is a graph has finished a node or a step."""

    type: Literal["graph_saved"] = "graph_saved"
    unsaved_calls: dict[str, str | None] | None = None
    """The graph's tool calls in nodes that did not finish, by id, with any results."""


class GraphPaused(Event, Checkpoints):
    """An agent that is a graph asked something or must go back. It goes on from here."""

    type: Literal["graph_paused"] = "graph_paused"
    snapshot: str = ""
    """The saves that stand in place of all that the graph has saved, unless this is empty."""
    interrupts: dict[str, str]
    """The graph's own id for each question, by the question's id."""
    reviews: list[str] = []
    """The interrupts that came from LangChain's `HumanInTheLoopMiddleware`."""
    team_runs: list[tuple[str, str]] = []
    """The teams in the graph that began a run after this point, each with the run's id."""
    missing: str | None = None
    """What the teams in the graph left undone before this point."""


class RemoteTaskSeen(Event):
    """A remote agent took the task up as one of its own, or asked something about it."""

    type: Literal["remote_task_seen"] = "remote_task_seen"
    id: str
    context: str = ""
    attempt: int = 1
    questions: dict[str, str] = {}
    """The remote agent's own id for each question, if it has one, by the question's id."""
    mark: str = ""
    """A mark that tells the status which asked these questions from a later one."""
    seconds: float = 0


class GraphReplied(Event):
    """The answer of an external agent: a graph or a remote agent."""

    type: Literal["graph_replied"] = "graph_replied"
    id: str | None = None
    text: str
    missing: str | None = None
    """What the answer lacks, if it is that of a team whose run was partial."""
    inner: Work | None = None
    """The work behind a nested team's answer, which that team needs on the thread's next turns."""
    seconds: float = 0


AnyEvent = (
    Token
    | Progress
    | RunStarted
    | RunResumed
    | RunForked
    | InnerCallFinished
    | CallReused
    | StepBegan
    | RunEnded
    | RunHalted
    | Routed
    | TaskCreated
    | TaskChanged
    | TaskTaken
    | Assigned
    | HandedOff
    | Briefed
    | Told
    | Summarised
    | ModelCalled
    | ModelReplied
    | TurnTaken
    | OutcomeKept
    | ModelFailed
    | ToolStarted
    | ToolFinished
    | QuestionAsked
    | QuestionAnswered
    | AskedWhich
    | AgentAdded
    | MessageSent
    | ContextRead
    | ContextWritten
    | FileWritten
    | FileRead
    | SourcesRead
    | CheckFailed
    | FileDeleted
    | GraphCalledTool
    | GraphSaved
    | GraphPaused
    | RemoteTaskSeen
    | GraphReplied
)
"""Every kind of event. A type checker narrows it by `type`, so the public methods give this."""


@cache
def _any_event() -> TypeAdapter[AnyEvent]:
    return TypeAdapter(Annotated[AnyEvent, Field(discriminator="type")])


def parse_event(stored: str | bytes) -> Event:
    return _any_event().validate_json(stored)


def dump_event(event: Event) -> str:
    return event.model_dump_json(exclude_none=True)

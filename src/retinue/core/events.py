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
    """Its kind, such as `token` or `tool_finished`."""
    run: str = ""
    """The id of its run."""
    seq: int = 0
    """Its place in the journal, from 1. Tokens and progress are not journaled, and have 0."""
    time: float = 0
    """When it happened, in seconds since 1970."""
    task: str | None = None
    """The id of the task that it belongs to, if any."""
    parent: str | None = None
    """The id of that task's parent."""
    agent: str | None = None
    """The agent that held that task."""
    request_id: str | None = None
    """For a signal, or an answer that came as its thread's next request, the id of that request."""


class Token(Event):
    type: Literal["token"] = "token"
    text: str
    offset: int = 0
    """How many characters of its reply came before it."""


class Progress(Event):
    """A tool wrote to its stream, or dispatched a custom event. Like a token, it is not stored."""

    type: Literal["progress"] = "progress"
    data: Any = None
    name: str | None = None
    """That of a custom event."""


Fleeting = Token | Progress


class RunStarted(Event):
    type: Literal["run_started"] = "run_started"
    version: int = JOURNAL_VERSION
    thread: str
    request: str
    limits: dict[str, Any] = {}
    """Those that differ from the team's."""
    files: list[File] = []
    """The workspace as the run starts: what is attached, and what its thread left."""
    attached: list[str] | None = None
    """The paths of those that are attached; None under a host, or from an earlier release."""
    user: str | None = None
    owner: str | None = None
    login: str | None = None
    """On the command line, the account that started it."""
    trial: str | None = None
    """In a test, the id of one try of a case. Only its own runs recall what such a run remembers,
    and routing learns nothing from it."""
    history: list[Exchange] = []
    """With `has_own_history`, or from an earlier release under a host."""
    has_own_history: bool | None = None
    """Whether a chat client gave the history, for this run or for an earlier one on its thread."""
    instructions: str | None = None
    """The system messages of a host's thread, or of a chat client."""
    turn: str | None = None
    """Under a host, a name for the thread's turn. A run and its forks have the same one."""
    forked_from: str | None = None
    linked: list[Media] | None = None
    """Under a host, the images and files that the thread's messages name by URL or by id."""
    result_type: str | None = None
    """The type that its answer must have; see `ResultType.reference`."""
    has_deps: bool | None = None
    """Whether it was given dependencies, which a resume must then give again."""
    stop: GuardStop | None = None
    """Set if a guard did not pass the request."""
    wording: dict[str, Any] | None = None
    """The texts that its team has replaced; see `Wording`."""
    planned: bool = False
    map: MapJob | None = None
    team: str | None = None
    model: str | None = None

    @property
    def identity(self) -> Identity:
        return Identity(self.owner, self.user)

    @property
    def is_on_a_thread(self) -> bool:
        """A run that is given no thread begins one of its own, under its id."""
        return self.thread != self.run


class RunResumed(Event):
    type: Literal["run_resumed"] = "run_resumed"
    files: list[File] = []
    """What the other runs of its thread have written or attached since it last looked."""
    deleted: list[str] = []
    """The paths that they have deleted."""
    has_deps: bool | None = None
    concurrency: int | None = None
    """For a map, how many rows are worked on at once from now on."""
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
    """Where secrets were left out of it: each one's start, length and hint."""


class RecordedCall(BaseModel):
    """A call of a user's tool, or a task for an external agent, that a fork must not repeat."""

    name: str
    arguments: dict[str, Any]
    result: str | None = None
    """None if it was cut short, so that its outcome is unknown."""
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
    """Under a host, a team that works inside this run made a call that a fork must not repeat."""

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
    """It reached a limit. Calls in flight are finished, and nothing more is begun."""

    type: Literal["run_halted"] = "run_halted"
    reason: str


class Routed(Event):
    type: Literal["routed"] = "routed"
    decision: Decision


class TaskCreated(Event):
    type: Literal["task_created"] = "task_created"
    brief: str
    label: str = ""
    """Its id inside its plan."""
    call: str | None = None
    """The parent's call that waits for it; None when it came from Python."""
    needs: list[str] = []
    rank: int = 0
    """The length of the longest chain of work that waits for it."""
    checklist: list[str] = []
    checks: dict[str, str] | None = None
    """The functions of its checklist: each one's reference, and what its agent is told of it."""
    replaces: list[str] = []
    for_each: str | None = None
    """The id of one of its needs, or a table's path. It is done by a subtask for each row."""
    row: int | None = None
    """Which of its parent's rows it is for, from 1."""
    stop: GuardStop | None = None
    """Set for a row that is not to be worked on."""
    continues: str | None = None
    """A task that it replaces, which ran out of turns and whose turns it starts with."""
    result_type: str | None = None
    settle: Literal["vote", "ask", "judge"] | None = None


class TaskChanged(Event):
    type: Literal["task_changed"] = "task_changed"
    status: TaskStatus
    result: str | None = None
    data: Any = None
    error: str | None = None


class TaskTaken(Event):
    """On a cluster, a process took the task up. Whichever had it before can write no more."""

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
    """The tokens that its model reads at once. It is briefed again if that changes."""
    instructions: str | None = None
    """Those that the agent's function gave."""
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
    """Up to which entry. For a thread it counts back from this run, and is negative."""
    text: str


class ToolCall(BaseModel):
    id: str
    name: str
    arguments: dict[str, Any] = {}
    problem: str | None = None
    """Why it cannot be run as the model wrote it."""


Purpose = Literal["turn", "wrapped", "middleware", "checklist", "summary", "graph", "lead"]
"""A call is "wrapped" if it is for a turn, but middleware has the last word on its reply."""
REMOTE_MODEL = "a2a"
"""The `model` of a call that stands for all that a remote agent did in one turn."""


class PromptMessage(BaseModel):
    role: str
    text: str


class ModelCalled(Event):
    """The prompt is the first `kept` messages of the task's call before, and then `messages`."""

    type: Literal["model_called"] = "model_called"
    model: str
    provider: str | None = None
    """For a model object, whose name does not begin with it. Empty if it is not known."""
    purpose: Purpose = "turn"
    kept: int = 0
    messages: list[PromptMessage] = []
    tools: list[dict[str, Any]] | None = None
    """None when they are as before."""
    reserved_tokens: int = 0
    """Its share of the budget, until it is answered."""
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
    """All that the model read, cached or not."""
    output_tokens: int = 0
    cached_tokens: int | None = None
    """Of the input, those that the provider read from its cache."""
    cache_writes: dict[str, int] | None = None
    """Those that it wrote to its cache, by how long it keeps them: "default" or "1h"."""
    service_tier: str | None = None
    """Such as "flex" or "priority", which have prices of their own."""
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
    """The prompt was too long, so the task's later ones are shorter."""
    retry_in: float | None = None
    seconds: float = 0
    billed: ModelReplied | None = None
    """The tokens and the cost, if the provider reported them for a reply that it broke off."""
    abandoned: bool | None = None
    """Middleware stopped waiting for it. It still counts, since the provider may charge for it."""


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
    """The choices that its text numbers, from 1."""
    server: str | None = None
    """For an approval, the MCP server whose tool it is."""
    interrupts: Literal["tool", "middleware"] | None = None
    """Which of them called `interrupt`, which will return the answer."""


class QuestionAnswered(Event):
    type: Literal["question_answered"] = "question_answered"
    question: str
    text: str
    """The answer or, for an approval, the reason given."""
    is_json: bool | None = None
    """Whether the answer was a value other than text, which `text` then holds as JSON."""
    approved: bool | None = None
    withdrawn: bool | None = None
    """The person neither approved nor refused, so the same call may be asked about again."""
    arguments: dict[str, Any] | None = None
    """Those that the person changed."""
    by: str | None = None
    """Who answered: a token's name, or what `resume(by=)` was given."""
    queued: bool = False
    """Whether it came through a server's queue, where it counted from when it was accepted."""
    stop: GuardStop | None = None
    """Set if a guard did not pass it. Then its task stops, and it is not journaled."""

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
    """To one task, to a topic's subscribers or, with neither, from the user to every task."""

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
    """Whether it is the whole value also under a reducer, as a person's edit is."""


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
    """The documents that it could not read in full, each with why."""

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
    """In a test, a specialist that is a graph called one of its LangChain tools."""

    type: Literal["graph_called_tool"] = "graph_called_tool"
    tool: str
    arguments: dict[str, Any]


class GraphSaved(Event, Checkpoints):
    """An agent that is a graph has finished a node or a step."""

    type: Literal["graph_saved"] = "graph_saved"
    unsaved_calls: dict[str, str | None] | None = None
    """The tool calls that it had made in nodes that did not finish, by id, with any results."""


class GraphPaused(Event, Checkpoints):
    """An agent that is a graph asked something or must go back. It goes on from here."""

    type: Literal["graph_paused"] = "graph_paused"
    snapshot: str = ""
    """Unless it is empty, it stands in place of all that the graph has saved."""
    interrupts: dict[str, str]
    """Question id to the graph's own id for it."""
    reviews: list[str] = []
    """The interrupts that came from LangChain's `HumanInTheLoopMiddleware`."""
    team_runs: list[tuple[str, str]] = []
    """The teams in it that began a run after that point, each with the run's id."""
    missing: str | None = None
    """What the teams in it left undone before that point."""


class RemoteTaskSeen(Event):
    """A remote agent took the task up as one of its own, or asked something about it."""

    type: Literal["remote_task_seen"] = "remote_task_seen"
    id: str
    context: str = ""
    attempt: int = 1
    questions: dict[str, str] = {}
    """Question id to the remote agent's own id for it, if it has one."""
    mark: str = ""
    """Tells the status that asked them from a later one."""
    seconds: float = 0


class GraphReplied(Event):
    """The answer of an external agent: a graph or a remote agent."""

    type: Literal["graph_replied"] = "graph_replied"
    id: str | None = None
    text: str
    missing: str | None = None
    """What the answer lacks, if it is that of a team whose run was partial."""
    inner: Work | None = None
    """For a nested team, what it needs of this answer on its thread's next turns."""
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

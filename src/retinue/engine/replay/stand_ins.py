"""A team whose models, tools and external agents only repeat what a recording holds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from langchain_core.exceptions import ContextOverflowError
from langgraph.types import interrupt

from retinue.core import events
from retinue.core.agent import Endpoint
from retinue.core.errors import RetinueError
from retinue.core.record import RunRecord
from retinue.core.rows import RowBriefs
from retinue.core.secrets import Redactor
from retinue.core.services import Tracing
from retinue.core.task_record import TaskRecord
from retinue.engine.actions.action import ToolUse
from retinue.engine.prompts.room import WINDOW
from retinue.engine.prompts.wording import server_heading
from retinue.engine.replay.external import RecordedExternalAgents
from retinue.engine.replay.recording import Recording
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.resources import RunResources
from retinue.engine.steps.answer import FAILED_CHECKS
from retinue.engine.steps.briefing import FROM_OUTSIDE, RECORDED
from retinue.engine.steps.external import EXTERNAL_TURN
from retinue.engine.steps.routing import LAST_SPECIALIST
from retinue.engine.steps.rows import ROW_BRIEFS, notes_on_table
from retinue.engine.steps.waking import LEADS_REPLY
from retinue.engine.wiring.hooks import Hooks
from retinue.engine.wiring.member import Member, Workload
from retinue.engine.wiring.roster import Roster, Shared
from retinue.engine.wiring.toolbox import LISTED_ACTIONS, MEMORY_ACTIONS, OTHER_ACTIONS
from retinue.models.connection import DEFAULT_WINDOW, Connection
from retinue.models.prompt import Prompt
from retinue.toolkit.tool import Failed, Offer, Tool, ToolContext
from retinue.tracing.prompts import recorded_form


def with_stand_ins(roster: Roster, recording: Recording) -> Roster:
    routing = roster.settings.routing.model_copy(update={"learn": False})
    settings = replace(
        roster.settings, routing=routing, deps=None, tracing=Tracing(opentelemetry=False)
    )
    copy = _RecordedRoster(
        settings,
        Shared(
            roster.shared.home, items=roster.shared.items, result_types=roster.shared.result_types
        ),
    )
    copy.assigned = [event for event in recording.journal if isinstance(event, events.Assigned)]
    copy.router = roster.router
    copy.connections = [_RecordedModel(recording, roster.redactor())]
    copy.stand_ins = dict.fromkeys(
        (*MEMORY_ACTIONS, "search_results"), partial(_recorded_action, recording)
    )
    copy.stand_ins[WINDOW] = _recorded_windows(recording)
    copy.stand_ins[FROM_OUTSIDE] = _recorded_briefings(recording)
    copy.stand_ins[FAILED_CHECKS] = _recorded_checks(recording)
    copy.stand_ins[LEADS_REPLY] = _recorded_replies(recording)
    copy.stand_ins[ROW_BRIEFS] = partial(_recorded_rows, recording)
    if (route := recording.record.route) and route.by == "thread":
        copy.stand_ins[LAST_SPECIALIST] = lambda: copy.pools.get(route.agent, [route.agent])[0]
    copy.stand_ins[EXTERNAL_TURN] = RecordedExternalAgents(recording).take_turn
    copy.members = {
        name: _member(member, copy.connections, recording) for name, member in copy.members.items()
    }
    return copy


def _recorded_windows(recording: Recording) -> Callable[[TaskRecord], int]:
    """Gives the window that a task had at each turn, whatever the team's model is today."""
    turns: Counter[str | None] = Counter()
    windows: defaultdict[tuple[str | None, str | None], list[tuple[int, int]]] = defaultdict(list)
    for event in recording.journal:
        match event:
            case events.ModelReplied(purpose="turn") | events.GraphReplied() | events.TurnTaken():
                turns[event.task] += 1
            case events.Briefed(window=int(window)):
                windows[event.task, event.agent].append((turns[event.task], window))

    def window_at(task: TaskRecord) -> int:
        had = [size for since, size in windows[task.id, task.agent] if since <= task.turns]
        return had[-1] if had else DEFAULT_WINDOW

    return window_at


def _recorded_briefings(recording: Recording) -> Callable[[TaskRecord], events.Briefed]:
    """Gives what hooks and files gave an agent when it took up a task."""
    briefed = [event for event in recording.journal if isinstance(event, events.Briefed)]

    def from_outside(task: TaskRecord) -> events.Briefed:
        recorded = recording.record.tasks.get(task.id)
        handoffs = recorded.handoffs[: len(task.handoffs)] if recorded else []
        since = handoffs[-1].seq if handoffs else 0
        found = next((e for e in briefed if e.task == task.id and e.seq > since), events.Briefed())
        kept = found.model_dump(include={"instructions", "replaced", "media", "guarded"})
        return events.Briefed(
            **kept, briefings={key: found.briefings.get(key, "") for key in RECORDED}
        )

    return from_outside


def _recorded_checks(recording: Recording) -> Callable[[TaskRecord, str], list[str]]:
    failed = (event for event in recording.journal if isinstance(event, events.CheckFailed))
    problems = {(event.task, event.turn, str(event.kind)): event.problems for event in failed}
    return lambda task, kind: problems.get((task.id, task.turns, kind), [])


def _recorded_replies(recording: Recording) -> Callable[[TaskRecord, str], str | None]:
    sent = [event for event in recording.journal if isinstance(event, events.MessageSent)]

    def reply_to(sender: TaskRecord, text: str) -> str | None:
        places = (n for n, each in enumerate(sent) if (each.task, each.text) == (sender.id, text))
        return next((sent.pop(place).reply for place in places), None)

    return reply_to


def _recorded_rows(recording: Recording, task: TaskRecord) -> RowBriefs:
    recorded = recording.record.tasks[task.id]
    rows = [each.created for each in recorded.subtasks if each.created.row]
    if not rows and recorded.status == "failed":
        raise TaskEnded("failed", recorded.error or "")
    stops = {place: row.stop for place, row in enumerate(rows) if row.stop}
    return RowBriefs(
        briefs=[row.brief for row in rows], stops=stops, notes=notes_on_table(recorded)
    )


class _RecordedRoster(Roster):
    assigned: list[events.Assigned]

    def pick(self, task: str, members: Sequence[str]) -> str:
        for event in self.assigned:
            if event.task == task and event.to in members:
                self.assigned.remove(event)
                return event.to
        return super().pick(task, members)


class RecordedResources(RunResources):
    """Tells of restarts where the recording had them, since a replay has no crashes of its own."""

    def __init__(self, record: RunRecord, real: RunResources, recording: Recording) -> None:
        super().__init__(record, real.blobs, real.memory, real.store, real.deps)
        self._recording = recording

    def restart_notices(self, task: TaskRecord, member: Member) -> list[str]:
        return self._recording.restarts.pop((task.id, task.turns), [])


def _member(member: Member, models: Sequence[Connection], recording: Recording) -> Member:
    agent = replace(member.agent, concurrency=None, rate=None)
    return replace(
        member,
        agent=agent,
        hooks=Hooks(),
        models=models,
        workload=Workload(agent),
        tools={
            name: _tool(tool, recording) for name, tool in member.tools.items() if not tool.server
        },
        toolset=member.toolset and _RecordedToolset(member, member.toolset.servers, recording),
    )


class _RecordedModel(Connection):
    def __init__(self, recording: Recording, redactor: Redactor) -> None:
        super().__init__(Endpoint("recorded:model", price=(0, 0)))
        self._recording, self._redactor = recording, redactor

    async def client(self) -> None:
        return

    async def complete(
        self, prompt: Prompt, on_token: Callable[[str], None] | None, used_ids: Container[str]
    ) -> events.ModelReplied:
        messages = self._redactor.scrub(recorded_form(prompt.messages, prompt.situation))
        step = await self._recording.take(
            prompt.situation.task, prompt=(messages, list(prompt.tools))
        )
        if isinstance(step.outcome, events.ModelFailed):
            raise (ContextOverflowError if step.outcome.overflow else RetinueError)(
                step.outcome.error
            )
        assert isinstance(step.outcome, events.ModelReplied)
        return step.outcome.model_copy(deep=True)


def _tool(tool: Tool, recording: Recording) -> Tool:
    async def call(_: dict[str, Any], context: ToolContext) -> str:
        task = recording.record.tasks.get(context.task)
        recorded = task.calls.get(context.call) if task else None
        for asked in recorded.questions if recorded else ():
            if asked.interrupts == "tool":
                interrupt(asked.question.value)
        step = await recording.take(context.task, context.call)
        for event in recording.journal[step.asked.seq : step.outcome.seq]:
            if event.task == context.task and isinstance(
                event, events.FileWritten | events.FileDeleted
            ):
                context.workspace.journal(event.model_copy())
        outcome = step.outcome
        assert recorded and isinstance(outcome, events.ToolFinished)
        if outcome.fault:
            raise Failed(recorded.own_result, outcome.fault)
        context.media.update({str(place): each for place, each in enumerate(outcome.images or ())})
        for field, value in deepcopy(outcome.effects) or ():
            setattr(context.effects, field, value)
        return recorded.own_result

    async def brief(context: ToolContext) -> str:
        briefed = (e for e in recording.journal if isinstance(e, events.Briefed))
        return next(
            (
                e.briefings.get(tool.name, "")
                for e in briefed
                if (e.task, e.agent) == (context.task, context.agent)
            ),
            "",
        )

    return replace(tool, call=call, brief=tool.brief and brief, injected={})


async def _recorded_action(recording: Recording, use: ToolUse) -> str:
    outcome = recording.record.tasks[use.task.id].calls[use.call.id].outcome
    return outcome.result if outcome else ""


@dataclass
class _RecordedToolset:
    """An MCP server's tools as the recording's prompts describe them, so that none is started."""

    member: Member
    servers: Sequence[str]
    recording: Recording
    version: int = 0

    async def offer(self) -> Offer:
        own = [name for name, tool in self.member.tools.items() if not tool.server]
        known = {*own, *LISTED_ACTIONS, *OTHER_ACTIONS, "verdict"}
        offered, briefings = dict[str, Any](), dict[str, str]()
        for event in self.recording.journal:
            if isinstance(event, events.ModelCalled) and event.agent == self.member.name:
                offered |= {t["function"]["name"]: t["function"] for t in event.tools or ()}
            elif isinstance(event, events.Briefed) and event.agent == self.member.name:
                briefings |= event.briefings
        said = {s: briefings[f"mcp:{s}"] for s in self.servers if f"mcp:{s}" in briefings}
        return Offer(
            [self._tool(about) for name, about in offered.items() if name not in known],
            {server: text.removeprefix(server_heading(server)) for server, text in said.items()},
        )

    def _tool(self, about: dict[str, Any]) -> Tool:
        name, unused = about["name"], cast(Any, None)
        aliases = [a for s in self.servers for a in (name.removeprefix(f"{s}_"), f"{s}_{name}")]
        return _tool(Tool(**about, call=unused, server="recorded", aliases=aliases), self.recording)

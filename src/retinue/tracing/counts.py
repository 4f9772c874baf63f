"""What is counted as a run's events go by: usage, tool calls, and who passed work to whom."""

from collections import Counter, defaultdict

from retinue.core import events
from retinue.core.names import SUPERVISOR
from retinue.core.record import RunRecord

COUNTED_TYPES = frozenset(
    "model_replied task_created model_failed handed_off assigned message_sent tool_finished".split()
)


class EventCounts:
    def __init__(self) -> None:
        self.by_agent = defaultdict[str, defaultdict[str, float]](lambda: defaultdict(float))
        self.tool_calls = Counter[tuple[str, str]]()
        """By agent and tool, as are `tool_errors`."""
        self.tool_errors = Counter[tuple[str, str]]()
        self.links = Counter[tuple[str, str, str]]()
        """By the agent that passed work on, the one that got it, and how."""
        self.troubled: set[str | None] = set()
        """The tasks in which a call of a model or a tool has failed."""

    def add(self, event: events.Event, record: RunRecord) -> None:
        """`record` has the event already."""
        agent = event.agent or ""
        match event:
            case events.ModelReplied():
                self._add_reply(agent, event)
                if event.flaw:
                    self.troubled.add(event.task)
            case events.TaskCreated(parent=str(parent)):
                self.links[record.tasks[parent].agent, agent, "delegates"] += 1
            case events.ModelFailed():
                self.troubled.add(event.task)
                if event.billed:
                    self._add_reply(agent, event.billed)
            case events.HandedOff() | events.Assigned():
                self.links[agent, event.to, "hands off"] += 1
                if isinstance(event, events.HandedOff) and agent != SUPERVISOR:  # else, a route
                    self.by_agent[agent]["handoffs"] += 1
            case events.MessageSent(to=str(task)) if agent:
                self.links[agent, record.tasks[task].agent, "talks"] += 1
            case events.ToolFinished():
                self.tool_calls[agent, event.tool] += 1
                if event.fault not in (None, "refused"):
                    self.tool_errors[agent, event.tool] += 1
                    self.troubled.add(event.task)

    def _add_reply(self, agent: str, reply: events.ModelReplied) -> None:
        totals = self.by_agent[agent]
        totals["model_calls"] += 1
        totals["input_tokens"] += reply.input_tokens
        totals["output_tokens"] += reply.output_tokens
        totals["cached_tokens"] += reply.cached_tokens or 0
        totals["cost"] += reply.cost or 0
        totals["unpriced"] += reply.cost is None

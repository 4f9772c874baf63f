"""Prometheus metrics, read off the journal events of the runs that this server advances."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from retinue.core import events
from retinue.engine.wiring.roster import Roster

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
_OTHER = "other"
_EVERYONES = ("handoff", "delegate", "ask_user")


class Metrics:
    """Only names that the team declares become labels, so a model cannot add series."""

    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, namespace="retinue", registry=registry)

        def gauge(name: str, about: str) -> Gauge:
            return Gauge(name, about, namespace="retinue", registry=registry)

        def seconds(name: str, about: str) -> Histogram:
            return Histogram(name, about, namespace="retinue", registry=registry, buckets=_SECONDS)

        self.working = gauge("runs_working", "Runs at work in this server.")
        self.queued = gauge("runs_queued", "Runs that wait in the store.")
        self.undelivered = gauge("deliveries_pending", "Results that wait for a consumer.")
        self.refused = counter("runs_refused", "Requests that met a full queue, a rate or a cap.")
        self.streams = gauge("streams_open", "Streams of events that this server is sending.")
        self.store_up = gauge("store_up", "1 if the store answered this scrape, else 0.")
        self.deliveries = counter("deliveries", "Tries to deliver a result.", "outcome")
        self.wait_seconds = seconds("queue_seconds", "From being due to being taken up.")
        self.run_seconds = seconds("run_seconds", "From being taken up to resting.")
        self._runs = counter("runs", "Runs that came to rest.", "status")
        self._routes = counter("routes", "Routing decisions.", "by")
        self._tasks = counter("tasks", "Tasks that ended.", "agent", "status")
        self._model_calls = counter("model_calls", "Calls to models.", "agent", "outcome")
        self._model_seconds = seconds("model_seconds", "How long models took to reply.")
        self._tokens = counter("tokens", "Tokens read and written.", "agent", "direction")
        self._cost = counter("cost_dollars", "The cost of the calls whose price is known.")
        self._cached = counter("cached_tokens", "Input tokens read from a cache.", "agent")
        self._unpriced = counter("unpriced_calls", "Model calls whose price is unknown.")
        self._tool_calls = counter("tool_calls", "Calls to tools.", "tool", "outcome")

    def _count_usage(self, agent: str, reply: events.ModelReplied) -> None:
        self._tokens.labels(agent, "input").inc(max(0, reply.input_tokens))
        self._tokens.labels(agent, "output").inc(max(0, reply.output_tokens))
        self._cached.labels(agent).inc(max(0, reply.cached_tokens or 0))
        self._unpriced.inc(reply.cost is None)
        self._cost.inc(max(0, reply.cost or 0))

    def count(self, event: events.Event, roster: Roster) -> None:
        member = roster.members.get(event.agent or "")
        agent = member.name if member else _OTHER
        match event:
            case events.RunEnded():
                self._runs.labels(event.status).inc()
            case events.Routed():
                self._routes.labels(event.decision.by or "none").inc()
            case events.TaskChanged() if event.status not in ("waiting", "running", "needs_input"):
                self._tasks.labels(agent, event.status).inc()
            case events.ModelFailed():
                self._model_calls.labels(agent, "failed").inc()
                if event.billed:
                    self._count_usage(agent, event.billed)
            case events.ModelReplied():
                self._model_calls.labels(agent, "replied").inc()
                self._model_seconds.observe(event.seconds)
                self._count_usage(agent, event)
            case events.ToolFinished():
                declared = member and (event.tool in (*member.tools, *member.actions, *_EVERYONES))
                self._tool_calls.labels(
                    event.tool if declared else _OTHER, event.fault or "ok"
                ).inc()

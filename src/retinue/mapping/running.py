"""A map on this process's team, with its progress, from its table to its output."""

from dataclasses import replace

from retinue.core.events import Event, TaskChanged
from retinue.core.order import Order
from retinue.core.record import ROOT, RunRecord
from retinue.core.run import Run
from retinue.engine.runs.runner import Options, Runner
from retinue.mapping.ordering import as_a_map
from retinue.mapping.result import LocalMap
from retinue.tracing.bar import Bar


class MapAtWork:
    def __init__(self, runner: Runner, local: LocalMap) -> None:
        self._runner, self._local = runner, local
        self._bar = Bar(len(local.table.rows), "rows")
        self._record: RunRecord | None = None
        self._known = 0

    async def run(
        self, order: Order, options: Options, agent: str, task: str, concurrency: int | None
    ) -> Run:
        def hear(event: Event) -> object:
            self._hear(event)
            return options.on_event(event) if options.on_event else None

        runner, table = self._runner, self._local.table
        order = await as_a_map(runner, order, table, agent, task, concurrency, options.deps)
        async with self._bar.shown():
            return await runner.start(order, replace(options, on_event=hear))

    def save_what_is_done(self) -> None:
        """For a run that was interrupted. It blocks."""
        if self._record:
            self._local.finished(self._runner.view(self._record))

    def _hear(self, event: Event) -> None:
        if not self._record and (live := self._runner.live.get(event.run)):
            self._record, self._known = live.session.record, live.session.record.length
            rows = self._record.root.subtasks
            self._bar.begin_at(sum(bool(row.created.row) and row.ended for row in rows))
        if not (self._record and isinstance(event, TaskChanged) and event.parent == ROOT):
            return
        is_a_row = self._record.tasks[event.task or ""].created.row
        if (
            is_a_row
            and event.seq > self._known
            and event.status not in ("running", "waiting", "needs_input")
        ):
            self._bar.count(failed=event.status != "done", cost=self._record.usage.cost)

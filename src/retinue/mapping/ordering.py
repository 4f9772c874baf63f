"""Turning a table and a task into the order for a run."""

from typing import Any

from retinue.core.errors import InputError
from retinue.core.guards import GuardStop
from retinue.core.limits import limits_for_rows
from retinue.core.order import Order
from retinue.core.plan import Subtask
from retinue.core.rows import MapJob, RowBriefs
from retinue.core.threads import in_thread
from retinue.engine.inputs import checked_request, checked_subtask
from retinue.engine.request_guards import RequestGuards
from retinue.engine.runs.runner import Runner
from retinue.engine.runtime.dependencies import run_caller
from retinue.mapping.table import MapTable

MAX_CONCURRENCY = 1_000


async def as_a_map(
    runner: Runner,
    order: Order,
    table: MapTable,
    agent: str,
    task: str,
    concurrency: int | None,
    deps: Any = None,
) -> Order:
    """`order` has the task for its request. Raises `InputError` before anything is stored."""
    roster, rows = await runner.engine.roster_for(None), len(table.rows)
    if not (isinstance(agent, str) and agent.strip()):
        raise InputError("Name the agent that works on the rows.")
    agent = checked_subtask(roster, Subtask("row", agent[:200], checked_request(task))).agent
    if concurrency is not None and concurrency not in range(1, MAX_CONCURRENCY + 1):
        raise InputError(f"concurrency takes a whole number from 1 to {MAX_CONCURRENCY:,}.")
    limits = limits_for_rows(roster.settings.limits, rows) | order.limits
    if (most := limits.get("subtasks", roster.settings.limits.subtasks)) < rows:
        raise InputError(f"The table has {rows:,} rows. Raise the subtasks limit from {most:,}.")
    digest = ""
    if not await runner.store.load(order.id, most=1):  # a run that exists has its rows
        await runner.store.check_thread(order.identity, order.thread)
        briefs = await _guarded(runner, order, await in_thread(table.briefs, task), deps)
        stored = await in_thread(briefs.model_dump_json)
        digest, _ = await in_thread(runner.store.blobs.put, stored.encode())
    fingerprint = await in_thread(table.fingerprint, agent, task)
    job = MapJob(
        agent=agent, rows=rows, digest=digest, fingerprint=fingerprint, concurrency=concurrency
    )
    return order.model_copy(update={"map": job, "limits": limits})


async def _guarded(runner: Runner, order: Order, texts: list[str], deps: Any) -> RowBriefs:
    """Each row's task is a user's text, as a request is."""
    roster, redactor = runner.roster, runner.roster.redactor()
    rows = await in_thread(lambda: RowBriefs.of([*map(redactor.text, texts)]))
    if roster.settings.guards.request:
        who = run_caller(order.id, order.user, order.thread, order.context)
        guards = RequestGuards(roster.settings, redactor, who, deps)
        for place, brief in enumerate(rows.briefs):
            if isinstance(said := rows.stops.get(place) or await guards.text(brief), GuardStop):
                rows.stop(place, said)
            else:
                rows.briefs[place] = said
    return rows

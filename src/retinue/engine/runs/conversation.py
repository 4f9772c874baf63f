"""A thread's requests from Python and the command line: one at a time, and some as answers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from math import inf
from threading import Lock
from time import time
from weakref import WeakValueDictionary

from retinue.core.gate import Gate
from retinue.core.order import Order
from retinue.core.plan import Plan
from retinue.core.run import Run
from retinue.engine.next_request import reply_to
from retinue.engine.runs.live import own_threads
from retinue.engine.runs.runner import Options, Runner
from retinue.engine.runs.steering import Steering
from retinue.storage.store import RunBusy, Store
from retinue.storage.stored_runs import load_record, thread_of

_LOOK_EVERY_SECONDS = 0.05

_gates: WeakValueDictionary[tuple[Store, str], Gate] = WeakValueDictionary()
_making_a_gate = Lock()


@asynccontextmanager
async def turn_on(store: Store, thread: str | None) -> AsyncIterator[float]:
    """Wait for the thread's earlier requests, in this process and in others.

    Gives the time after which a question is too new for this request to have been its answer.
    """
    key = (store.home or store, thread)
    # A tool that makes a request on its own run's thread would wait for itself.
    if thread is None or key in own_threads.get():
        yield inf if thread is None else 0
        return
    with _making_a_gate:
        # A gate lasts only while a request has it. Two at one instant might both find it empty.
        made_at, has_waited = time(), (store, thread) in _gates
        gate = _gates.setdefault((store, thread), Gate(1))
    async with gate, AsyncExitStack() as held:
        while True:
            with suppress(RunBusy):
                await held.enter_async_context(store.claim(f"thread {thread}"))
                break
            has_waited = True
            await asyncio.sleep(_LOOK_EVERY_SECONDS)
        held.callback(own_threads.reset, own_threads.set(own_threads.get() | {key}))
        yield made_at if has_waited else inf


async def take_request(
    runner: Runner,
    order: Order,
    options: Options,
    plan: Plan | None,
    *,
    may_approve: bool,
    made_at: float,
) -> Run:
    """Take a request as the answer to the thread's last run, or else start a run."""
    if order.thread == order.id:
        return await runner.start(order, options, plan)
    store = runner.store
    thread = await thread_of(store, order.identity, order.thread)
    if answered := next((run for run in thread if order.id in run.replies), None):
        return await runner.rejoin(answered.id, options)
    looked_at = time()
    while thread and thread[-1].status in ("needs_input", "running"):
        if plan or await store.load(order.id):
            break
        record = await load_record(store, thread[-1].id)
        seen = [q for q in record.open_questions() if record.questions[q.id].time < made_at]
        by = order.user or order.login
        reply = reply_to(record, seen, order, by, may_approve=may_approve)
        if reply and reply.which:
            await Steering(runner, record.id, order.id).deliver(reply.which)
            return await runner.get(record.id)
        if not reply:
            break
        brought = replace(options, files=reply.files, context=order.given_context)
        with suppress(RunBusy):  # someone else has resumed it, say with another question's answer
            return await runner.resume(record.id, {a.question: a for a in reply.answers}, brought)
        made_at = min(made_at, looked_at)
        await asyncio.sleep(_LOOK_EVERY_SECONDS)
        thread = await thread_of(store, order.identity, order.thread)
    return await runner.start(order, options, plan, thread)

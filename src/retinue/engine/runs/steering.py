"""Reaching into a run, in whichever process it is at work or while it is paused."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from retinue.core import events
from retinue.core.errors import InputError, Mistake
from retinue.core.guards import GuardStop
from retinue.core.names import new_id
from retinue.core.plan import Subtask
from retinue.core.record import RunRecord
from retinue.core.run import Run
from retinue.engine.actions.messages import topic_message
from retinue.engine.inputs import checked_request, checked_subtask
from retinue.engine.request_guards import RequestGuards
from retinue.engine.runs.runner import Options, Runner
from retinue.engine.runtime.dependencies import caller_of
from retinue.engine.runtime.plans import creation_of
from retinue.engine.runtime.session import Session
from retinue.engine.runtime.signals import check_signal, take_signal
from retinue.engine.runtime.view import RunView
from retinue.engine.steps.external import cancel_remote_tasks
from retinue.storage.store import RunBusy
from retinue.storage.stored_runs import (
    PATIENCE_SECONDS,
    Unresponsive,
    catch_up,
    follow,
    load_record,
)


class Steering:
    """Sends one signal to a run. `request_id` makes it safe to send that signal again."""

    def __init__(self, runner: Runner, run_id: str, request_id: str | None = None) -> None:
        self._runner, self.run_id, self._request_id = runner, run_id, request_id or new_id()

    async def message(self, text: str, task: str | None) -> events.Event:
        """A user's message, as the team's request guards leave it."""
        roster, live = self._runner.roster, self._runner.live.get(self.run_id)
        who = caller_of((await self._view()).record, roster.shared_keys)
        guards = RequestGuards(roster.settings, roster.redactor(), who, live and live.deps)
        said = await guards.text(checked_request(text))
        if isinstance(said, GuardStop):
            raise InputError(f"The message was not sent, since {said.reason}")
        return events.MessageSent(to=task, text=said, request_id=self._request_id)

    async def publication(self, topic: str, message: object) -> events.Event:
        try:
            signal = topic_message(await self._view(), topic, message)
        except Mistake as error:
            raise InputError(str(error)) from None
        signal.request_id = self._request_id
        return signal

    async def addition(self, subtask: Subtask, *, is_trusted: bool = True) -> events.Event:
        view = await self._view()
        created = [added.name for added in view.record.agents]
        subtask = checked_subtask(view.roster, subtask, created)
        if not is_trusted:
            view.agents.check_commands(subtask, None)
        signal = creation_of(subtask, view.roster)
        signal.request_id = self._request_id
        return signal

    def cancellation(self, task: str) -> events.Event:
        why = "the user cancelled it"
        return events.TaskChanged(
            task=task, status="cancelled", error=why, request_id=self._request_id
        )

    async def cancel_task(self, task: str) -> RunRecord:
        await self.deliver(self.cancellation(task))
        record = await load_record(self._runner.store, self.run_id)
        await cancel_remote_tasks(self._runner.roster.members, record)
        return record

    async def deliver(self, signal: events.Event) -> events.Event:
        """Return the signal as the journal has it, once it is safe there."""
        runner, store, loop = self._runner, self._runner.store, asyncio.get_running_loop()
        signal, view, posted_for = runner.roster.redactor().scrub(signal), None, 0
        give_up = loop.time() + PATIENCE_SECONDS
        try:
            while True:
                if (live := runner.live.get(self.run_id)) and (taken := await live.atake(signal)):
                    return taken
                view = view or await self._stored_view()
                await catch_up(store, view.record)
                if taken := view.record.requests.get(self._request_id):
                    return taken
                check_signal(view.record, view.limits, signal)
                with suppress(RunBusy):
                    return await self._journal_it(view, signal)
                if loop.time() > give_up:
                    raise Unresponsive(self.run_id)
                if posted_for != view.record.attempt:
                    posted_for = view.record.attempt
                    await store.post_signal(self.run_id, posted_for, signal)
                await asyncio.sleep(0.02)
        finally:
            if posted_for:
                await store.drop_signal(self.run_id, self._request_id)

    async def _journal_it(self, view: RunView, signal: events.Event) -> events.Event:
        """Claim a run that no process holds, and journal the signal here."""
        store = self._runner.store
        async with store.claim(self.run_id):
            await catch_up(store, view.record)
            journal = store.shared_journal(view.record, view.roster.redactor())
            journal.listeners += view.roster.listeners(view.record)
            async with journal.exclusive():
                taken = take_signal(Session(view.roster, journal, store.blobs), signal, None)
            await journal.commit()
            return taken

    async def _view(self) -> RunView:
        live = self._runner.live.get(self.run_id)
        return live.session.view if live else await self._stored_view()

    async def _stored_view(self) -> RunView:
        record = await load_record(self._runner.store, self.run_id)
        return RunView(await self._runner.engine.roster_for(record), record)


async def answer_at_work(
    runner: Runner, run_id: str, answers: Sequence[events.QuestionAnswered]
) -> list[events.QuestionAnswered]:
    """Give checked answers to a run that is at work. Returns those that need a resume instead."""
    left = []
    for answer in answers:
        signal = answer.model_copy(update={"request_id": new_id()})
        with suppress(InputError):
            if not answer.stop:  # that would stop its task, which only a resume does
                await Steering(runner, run_id, signal.request_id).deliver(signal)
                continue
        left.append(signal)  # with its id, so that it does not meet the guards again
    return left


async def resume_or_answer(runner: Runner, run_id: str, answers: Any, options: Options) -> Run:
    """Resume the run or, if it is at work, give it the answers at once and wait until it rests."""
    if answers is None:
        return await runner.resume(run_id, None, options)
    with suppress(RunBusy):
        return await runner.resume(run_id, answers, options)
    record = await load_record(runner.store, run_id)
    if record.steps:  # a host has it
        raise RunBusy(run_id)
    given = await runner.checked_answers(record, answers, options)
    left = await answer_at_work(runner, run_id, given)
    async for _ in follow(runner.store, run_id, record.length):
        pass
    while left:
        with suppress(RunBusy):  # it has rested, and its process is about to let go
            return await runner.resume(run_id, {each.question: each for each in left}, options)
        await asyncio.sleep(0.02)
    return await runner.get(run_id)

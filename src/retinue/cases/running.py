"""Running a team's cases side by side."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from retinue.cases.allowance import Allowance
from retinue.cases.case import Case
from retinue.cases.expectations import Made, calls_made, failed_check, misses, wrong_ending
from retinue.cases.judging import Judging
from retinue.cases.results import Attempt
from retinue.core.errors import InputError
from retinue.core.limits import MAX_REQUEST_CHARS
from retinue.core.names import new_id
from retinue.core.order import Order
from retinue.core.record import RunRecord
from retinue.core.run import Run
from retinue.core.text import clip
from retinue.engine.inputs import checked_limits
from retinue.engine.next_request import reply_to
from retinue.engine.runs.runner import Options, Runner
from retinue.engine.runs.steering import Steering
from retinue.storage.stored_runs import load_journal, load_record

ANSWERED_BY = "a test case"


async def run_cases(
    runner: Runner,
    cases: Sequence[Case],
    repeat: int,
    limits: Mapping[str, Any] | None,
    on_attempt: Callable[[Attempt], None],
) -> list[list[Attempt]]:
    """Each case's attempts. All cases have one before any has a second."""
    roster = runner.roster
    # The embedded model takes one call at a time, and a run's time should not count its wait.
    embedded = any(connection.embedded for connection in roster.connections)
    width = 1 if embedded else min(roster.settings.orchestration.max_agents, len(cases) * repeat)
    allowance = Allowance(roster.settings.limits, checked_limits(roster, limits), width)
    await runner.prepare()
    attempts: list[list[Attempt]] = [[] for _ in cases]
    due: Iterator[int] = (place for _ in range(repeat) for place in range(len(cases)))

    async def take_cases() -> None:
        for place in due:
            attempts[place].append(await Trial(runner, allowance, cases[place]).attempt())
            on_attempt(attempts[place][-1])

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(width):
                group.create_task(take_cases())
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return attempts


@dataclass
class Trial:
    """One try of a case, on a thread of its own."""

    runner: Runner
    allowance: Allowance
    case: Case
    id: str = field(default_factory=lambda: f"test-{new_id()}")
    runs: list[Run] = field(default_factory=list)
    judgements: list[Run] = field(default_factory=list)
    calls: dict[str, list[Made]] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    """Both by run, since several turns may go to one."""

    async def attempt(self) -> Attempt:
        turns, why = self.case.turns or [self.case], list[str]()
        spare_answers = deque(self.case.answers if self.case.turns else ())
        for number, turn in enumerate(turns, 1):
            # Beside `turns`, what a case expects is about the last turn and all the calls.
            whole = self.case if self.case.turns and number == len(turns) else None
            why = await self._take(turn, number, spare_answers) or await self._weigh(turn, whole)
            if why:
                why[0] = f"Turn {number}: {why[0]}" if self.case.turns else why[0]
                break
        told = self.runner.roster.redactor().text(" ".join(why))
        return Attempt(told or None, self.runs, self.judgements, sum(self.seconds.values()))

    async def _take(self, turn: Case, number: int, spare_answers: deque[Any]) -> list[str]:
        """Run a turn, and answer its questions. Returns what kept it from going on."""
        order = await self.runner.order(
            turn.request or "",
            id=f"{self.id}-{number}",
            thread=self.id,
            user=self.case.user,
            files=[*(self.case.files if self.case.turns and number == 1 else ()), *turn.files],
            context={**self.case.context, **turn.context},
        )
        if not (run := await self._answer_with(order)):
            self.runs.append(run := await self._start(self.runner, order))
        answers = deque(turn.answers)
        while run.questions and (answers or spare_answers):
            question, answer = run.questions[0], (answers or spare_answers).popleft()
            try:
                run = self.runs[-1] = await self._resume(run, {question.id: answer}, Options())
            except InputError as error:
                self.seconds[run.id] = (await load_record(self.runner.store, run.id)).active_seconds
                return [f"The case's answer does not suit {clip(question.text, 300)!r}: {error}"]
        return list(filter(None, [self.allowance.spent_up(run)]))

    async def _answer_with(self, order: Order) -> Run | None:
        """A turn answers what the turn before has left open, as a user's next request would."""
        if not (self.runs and (waiting := self.runs[-1]).questions):
            return None
        record = await load_record(self.runner.store, waiting.id)
        reply = reply_to(record, waiting.questions, order, ANSWERED_BY, may_approve=True)
        if not reply:
            return None
        if reply.which:
            await Steering(self.runner, record.id, order.id).deliver(reply.which)
            self.runs[-1] = await self.runner.get(record.id)
        else:
            brought = Options(files=reply.files, context=order.given_context)
            answers = {answer.question: answer for answer in reply.answers}
            self.runs[-1] = await self._resume(waiting, answers, brought)
        return self.runs[-1]

    async def _weigh(self, turn: Case, whole: Case | None) -> list[str]:
        """What the latest run misses. The judge is paid only if nothing else is amiss."""
        run, roster = self.runs[-1], self.runner.roster
        journal = await load_journal(self.runner.store, run.id)
        record, made = RunRecord.of(journal), calls_made(journal, roster)
        self.seconds[run.id], self.calls[run.id] = record.active_seconds, made
        in_all_turns = [call for calls in self.calls.values() for call in calls]
        parts = [(turn, made), *([(whole, in_all_turns)] if whole else [])]
        ending = wrong_ending(turn.status or (whole and whole.status) or "done", run)
        why = [ending] if ending else []
        for part, calls in parts:
            why += misses(part, run, calls, roster)
            for check in () if ending else part.check:
                why += filter(None, [await failed_check(check, run)])
        criteria = [criterion for part, _ in parts for criterion in part.judge]
        return await self._judge(record, criteria) if criteria and not why else why

    async def _judge(self, record: RunRecord, criteria: list[str]) -> list[str]:
        runner = Runner(Judging(self.runner, record, criteria))
        asked = clip("\n\n".join(run.request for run in self.runs), MAX_REQUEST_CHARS)
        id = f"{record.id}-judge"  # its request has met the guards already
        order = Order(id=id, thread=id, request=asked, user=self.case.user)
        self.judgements.append(verdict := await self._start(runner, order))
        if verdict.status != "done":
            return [self.allowance.spent_up(verdict) or f"The judge failed: {verdict.reason}"]
        return [f"The judge finds this unmet: {unmet}" for unmet in verdict.data]

    async def _start(self, runner: Runner, order: Order) -> Run:
        def start(limits: dict[str, Any]) -> Any:
            given = order.model_copy(update={"trial": self.id, "limits": limits})
            return runner.start(given, Options())

        return await self.allowance.run(
            start, lambda limits: runner.resume(order.id, None, Options(limits))
        )

    async def _resume(self, run: Run, answers: dict[str, Any], brought: Options) -> Run:
        def resume(given: Any, how: Options) -> Any:
            return lambda limits: self.runner.resume(run.id, given, replace(how, limits=limits))

        first = resume(answers, replace(brought, by=ANSWERED_BY))
        return await self.allowance.run(first, resume(None, Options()), run.usage)

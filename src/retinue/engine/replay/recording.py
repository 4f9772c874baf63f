"""A recorded run, giving back its replies and results in the order in which they first came."""

import asyncio
import difflib
import json
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from retinue.core import events
from retinue.core.errors import Diverged
from retinue.core.record import RunRecord
from retinue.core.text import clip
from retinue.engine.runtime.errors import TaskEnded
from retinue.storage.journal import Journal
from retinue.tracing.prompts import Recorded, whole_prompts

_STALLED_SECONDS = 5
_NOT_REPLAYED = ("graph", "wrapped", "middleware", "lead")


@dataclass(frozen=True)
class Difference:
    """The first point at which a replay left its recording."""

    seq: int
    task: str | None
    agent: str | None
    what: str
    diff: str = ""

    def __str__(self) -> str:
        where = f"At event {self.seq}, in task {self.task} of {self.agent}"
        return f"{where}: {self.what}\n{self.diff}".strip()


@dataclass
class ReplayedCall:
    asked: events.Event
    outcome: events.Event
    prompt: Recorded | None
    requested: bool = False
    given: bool = False


class Recording:
    def __init__(self, journal: Sequence[events.Event]) -> None:
        self.journal, self.record = journal, RunRecord.of(journal)
        self.difference: Difference | None = None
        self._steps: defaultdict[Hashable, deque[ReplayedCall]] = defaultdict(deque)
        self._moments: list[tuple[int, ReplayedCall, bool]] = []
        self._wake: dict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._reached = 0
        self._replayed: Journal | None = None
        self._from_outside = [
            e for e in journal if isinstance(e, events.MessageSent) and not e.task
        ]
        prompts = {called.seq: prompt for called, prompt in whole_prompts(journal)}
        asked: dict[Hashable, events.Event] = {}
        self.restarts: defaultdict[tuple[str | None, int], list[str]] = defaultdict(list)
        """What a task was told of restarts, by how many turns it had taken."""
        turns: Counter[str | None] = Counter()
        for event in journal:
            turns[event.task] += isinstance(event, events.ModelReplied) and event.purpose == "turn"
            turns[event.task] += isinstance(event, events.TurnTaken)
            match event:
                case events.TurnTaken(by="middleware"):
                    # No middleware runs in a replay, so what it made of the prompt is not compared.
                    step = ReplayedCall(event, event.reply, None)
                    self._steps[event.task].append(step)
                    self._moments += [(event.seq, step, False), (event.seq, step, True)]
                case events.Told(kind="restart"):
                    self.restarts[event.task, turns[event.task]].append(event.text)
                case events.ModelCalled() if event.purpose not in _NOT_REPLAYED:
                    asked[event.task] = event
                case events.ToolStarted():
                    asked[event.task, event.call] = event
                case events.ModelReplied() | events.ModelFailed() | events.ToolFinished():
                    key = (
                        (event.task, event.call)
                        if isinstance(event, events.ToolFinished)
                        else event.task
                    )
                    if key in asked and getattr(event, "retry_in", None) is None:
                        step = ReplayedCall(asked[key], event, prompts.get(asked.pop(key).seq))
                        self._steps[key].append(step)
                        self._moments += [(step.asked.seq, step, False), (event.seq, step, True)]
        self._moments.sort(key=lambda moment: moment[0])

    def journal_in(self, replayed: Journal) -> None:
        """Send this run the messages that the recorded one got from outside, each at its time."""
        self._replayed = replayed
        replayed.listeners.append(lambda _: self._send_what_is_due())
        self._send_what_is_due()

    def _send_what_is_due(self) -> None:
        ahead = self._moments[self._reached : self._reached + 1]
        while self._from_outside and self._replayed:
            message = self._from_outside[0]
            is_early = ahead and message.seq > ahead[0][0]
            if is_early or (message.to and message.to not in self._replayed.record.tasks):
                return
            self._replayed.add(self._from_outside.pop(0).model_copy())

    async def take(
        self, task: str, call: str | None = None, prompt: Recorded | None = None
    ) -> ReplayedCall:
        """The task's next model call, or the tool call with that id, once its time has come."""
        steps = self._steps[(task, call) if call else task]
        if not steps:
            raise self.past_the_end(task, "it makes a call")
        step = steps.popleft()
        if prompt and step.prompt and (diff := diff_of(_lines(step.prompt), _lines(prompt))):
            raise self.diverge(step.asked, "the prompt differs", diff)
        step.requested = True
        self._advance()
        while not step.given:
            reached = self._reached
            try:
                await asyncio.wait_for(self._wake[id(step)].wait(), _STALLED_SECONDS)
            except TimeoutError:
                if reached == self._reached:
                    self.check_all_were_made()
        return step

    def past_the_end(self, task: str, doing: str) -> Exception:
        """The error for a task that goes on after its recording has stopped."""
        recorded = self.record.tasks.get(task)
        if recorded and recorded.status != "done":  # the recorded task broke off here too
            status = recorded.status if recorded.ended else "stopped"
            return TaskEnded(status, recorded.error or "not recorded", recorded.result)
        at = recorded.created if recorded else self.journal[-1]
        return self.diverge(at, f"{doing} that the recording does not have")

    def check_all_were_made(self) -> None:
        for _, step, _ in self._moments[self._reached :]:
            raise self.diverge(step.asked, "this recorded call is no longer made")

    def diverge(self, at: events.Event, what: str, diff: str = "") -> Diverged:
        if self.difference is None or at.seq < self.difference.seq:
            self.difference = Difference(at.seq, at.task, at.agent, what, diff)
        return Diverged(what)

    def _advance(self) -> None:
        while self._reached < len(self._moments):
            _, step, is_outcome = self._moments[self._reached]
            if not step.requested:
                return
            if is_outcome:
                step.given = True
                self._wake[id(step)].set()
            self._reached += 1
            self._send_what_is_due()


def diff_of(recorded: Sequence[str], now: Sequence[str]) -> str:
    lines = (
        difflib.unified_diff(recorded, now, "recorded", "now", lineterm="", n=1)
        if recorded != now
        else ()
    )
    return clip("\n".join(lines), 4_000)


def _lines(prompt: Recorded) -> list[str]:
    """List a prompt's lines, without the thread's earlier runs, which may since have changed."""
    messages, tools = [message for message in prompt[0] if message.role != "thread"], prompt[1]
    said = [f"{message.role}: {line}" for message in messages for line in message.text.split("\n")]
    return [
        *said,
        *sorted(f"tool: {json.dumps(tool['function'], sort_keys=True)}" for tool in tools),
    ]

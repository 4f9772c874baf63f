"""One request each: what the scripted model says, and the proof that all the work was done."""

import asyncio
import re
import secrets
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable

from dialects import Call, Subtask
from teams.roles import BILLING, LEAD, TRIAGE, WORKER, receipt


class Unmeasured(Exception):
    """The contender failed or dropped work, so it gets no number."""


class Job(ABC):
    """Answers and results are random, so a contender can only have them from the server."""

    def __init__(self, request: str) -> None:
        self.request = request
        self.answer = f"answer-{secrets.token_hex(4)}"
        self.arrivals: list[float] = []
        self.problems: list[str] = []

    @abstractmethod
    async def turn(self, prompt: str) -> str | list[Call]:
        """The model's reply to this prompt."""

    def check(self, reply: dict) -> None:
        if problem := next(iter(self.problems), None) or reply.get("error"):
            raise Unmeasured(problem)
        if self.answer not in (reply["answer"] or ""):
            raise Unmeasured("the model's answer did not reach the user")


class Refund(Job):
    def __init__(self, complaint: str, route: Callable[[str], Call]) -> None:
        self._order, self._route = 100_000 + secrets.randbelow(900_000), route
        super().__init__(f"{complaint} for order {self._order}")

    async def turn(self, prompt: str) -> str | list[Call]:
        if self.request not in prompt:
            raise Unmeasured("an agent was not shown the request")
        if BILLING.instructions in prompt:
            done = receipt(self._order) in prompt
            return self.answer if done else [Call("refund", {"order": self._order})]
        if TRIAGE.instructions in prompt:
            return self.answer if self.answer in prompt else [self._route(self.request)]
        raise Unmeasured("the request reached the wrong agent")

    def check(self, reply: dict) -> None:
        super().check(reply)
        if reply["refunded"] != [self._order]:
            raise Unmeasured(f"the tool ran for {reply['refunded']}, not once for {self._order}")


class Audit(Job):
    def __init__(self, plan: list[Subtask], planner: Callable) -> None:
        super().__init__("Audit the ledger")
        self._plan, self._planner = {subtask.id: subtask for subtask in plan}, planner
        self._results = {subtask.id: f"result-{secrets.token_hex(5)}" for subtask in plan}
        self._asked: Counter[str] = Counter()
        self._started: set[str] = set()
        self.joined_at = 0.0

    async def turn(self, prompt: str) -> str | list[Call]:
        if WORKER.instructions in prompt:
            return await self._work(prompt)
        if LEAD.instructions in prompt:
            return self._lead(prompt)
        raise Unmeasured("an agent was not shown its instructions")

    def _lead(self, prompt: str) -> str | list[Call]:
        shown = set(re.findall(r"result-[0-9a-f]{10}", prompt))
        seen = {id: result for id, result in self._results.items() if result in shown}
        if len(seen) == len(self._plan):
            self.joined_at = self.arrivals[-1]
            return self.answer
        if lost := self._started - seen.keys():
            raise Unmeasured(f"{len(lost)} of {len(self._started)} results never reached the lead")
        self._started = {id for id, s in self._plan.items() if seen.keys() >= set(s.needs)}
        return self._planner(list(self._plan.values()), seen)

    async def _work(self, prompt: str) -> str:
        briefs = set(re.findall(r"Check record (\w+)\.", prompt))
        if len(briefs) != 1:
            raise Unmeasured(f"a worker was shown {len(briefs)} subtasks")
        subtask = self._plan[briefs.pop()]
        self._asked[subtask.id] += 1
        if not all(self._results[need] in prompt for need in subtask.needs):
            raise Unmeasured(f"{subtask.id} started without the results that it needs")
        await asyncio.sleep(subtask.seconds)
        return self._results[subtask.id]

    def check(self, reply: dict) -> None:
        super().check(reply)
        if odd := [id for id in self._plan if self._asked[id] != 1]:
            raise Unmeasured(f"{len(odd)} of {len(self._plan)} subtasks were not asked just once")
